version: 1
name: simulation
task: {unit: one order, predicted_at: dispatch}
columns:
  km: {unit: km}
  kg: {unit: kg}
  zone: {type: category}
  minutes: {role: target, unit: min}
data:
  source: simulation
  sizes: {train: 90, validation: 30, test: 30}
  draw:
    km: {uniform: [0.5, 12]}
    kg: {lognormal: [2, 0.5]}
    zone: {choice: [north, south, east]}
    noise: {normal: [0, 1.5]}
    minutes: {formula: 6 + 2.2 * km + 0.1 * kg + 3 * (zone == "east") + noise}
  hide: {kg: 0.1}
candidates:
  - {name: ridge, model: ridge, penalty: 0.02}
