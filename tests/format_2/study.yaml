# Made-up rows, and the study and ledger that release 0.2.0 wrote from them.
version: 1
name: second
columns:
  order: {role: id}
  km: {unit: km}
  zone: {type: category}
  note: {type: text}
  load: {role: weight}
  minutes: {role: target, unit: min}
data: {path: rows.csv, key: [km, zone, note, minutes]}
candidates:
  - {name: median, model: median}
  - {name: ridge, model: ridge}
  - {name: boosting, model: boosting, trees: 30, max_depth: 3}
  - {name: kernel, model: kernel}
  - {name: network, model: network}
  - {name: blend, model: blend, of: [ridge, boosting, kernel, network]}
selection: {ties: later, within: 100}
test:
  compare: [{name: line, candidate: ridge}]
  slices_by: [zone]
