version: 1
name: no_id
task: {unit: one order, predicted_at: dispatch}
columns:
  note: {type: category}
  km: {unit: km}
  kg: {unit: kg}
  zone: {type: category}
  minutes: {role: target, unit: min}
data: {source: file, path: rows.csv, seed: 1}
candidates:
  - {name: boosting, model: boosting, trees: 12, rate: 0.3, max_depth: 2}
