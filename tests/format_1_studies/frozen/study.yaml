version: 1
name: frozen
task: {unit: one order, predicted_at: dispatch}
columns:
  order: {role: id}
  km: {unit: km}
  kg: {unit: kg}
  zone: {type: category}
  minutes: {role: target, unit: min}
data: {source: file, path: rows.csv, seed: 1}
candidates:
  - {name: ridge, model: ridge, penalty: 0.02}
