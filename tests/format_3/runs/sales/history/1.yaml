# Made-up rows, and the study and ledger that release 0.3.0 wrote from them.
version: 1
name: sales
columns:
  day: {role: time, type: datetime}
  store: {role: ignore, type: category}
  sales: {role: target}
  level: {formula: 'exp_smoothing(sales, "7d")'}
  spread: {formula: 'rolling_mean(abs(sales - last(sales)), "14d") + 1'}
  season: {formula: '(last_season(sales, "7d") - level) / spread'}
  step: {formula: ahead()}
data: {path: sales.csv, series: [store], horizon: [1d, 7d], test_last: 14d}
objective: {quantile: [0.1, 0.5, 0.9]}
candidates:
  - {name: change, model: ridge, offset: level, scale: spread}
