version: 1
name: group
task: {unit: one order, predicted_at: dispatch}
columns:
  driver: {role: group}
  km: {unit: km}
  kg: {unit: kg}
  zone: {type: category}
  minutes: {role: target, unit: min}
data: {source: file, path: rows.csv, seed: 1}
candidates:
  - {name: forest, model: forest, trees: 4, max_depth: 3}
