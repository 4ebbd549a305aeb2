# Made-up rows, and the study and ledger that release 0.3.0 wrote from them.
version: 1
name: claims
columns:
  policy: {role: id}
  age: {}
  area: {type: category}
  years: {role: exposure}
  claims: {role: target}
answers: {known: [age]}
data: {path: claims.csv, reserve: 0.1}
objective: mean
candidates:
  - {name: glm, model: ridge, loss: poisson}
  - {name: boosting, model: boosting, loss: tweedie, trees: 20, max_depth: 3}
  - {name: network, model: network, loss: poisson, members: 1, width: 32}
  - {name: blend, model: blend, of: [glm, boosting, network]}
selection: {metric: poisson_deviance, ties: later, within: 100}
test: {totals_by: [area]}
