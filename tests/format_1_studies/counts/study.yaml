version: 1
name: f
columns: {x: {}, stock: {role: ignore}, has: {formula: 1 if stock else 0, type: number}, y: {role: target}}
data: {source: file, path: r2.csv, where: stock or x > 5, sizes: {train: 60, validation: 20, test: 20}}
candidates: [{name: rule, model: formula, formula: x + (3 if stock else 0)}, {name: ridge, model: ridge}]
test: {slices: {some: stock}}
