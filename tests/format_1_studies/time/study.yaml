version: 1
name: time
task: {unit: one order, predicted_at: dispatch}
columns:
  day: {role: time, type: datetime, format: "%d/%m/%Y"}
  weekday: {formula: weekday(day)}
  km: {unit: km}
  kg: {unit: kg}
  zone: {type: category}
  minutes: {role: target, unit: min}
data: {source: file, path: rows.csv, seed: 1}
candidates:
  - {name: ridge, model: ridge, penalty: 0.02}
selection: {folds: 3}
