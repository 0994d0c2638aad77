# Example 1 of Schroeders and Gnambs (2025, doi:10.1177/25152459251314798), as given at
# https://ulrich-schroeders.github.io/IRT-sample-size/
# Its results are figures only. The numbers beside this file were measured from their pixels, to about 0.001, or 0.002
# where a point lies under the target line. The items were redrawn in R from the authors' seed.
name: schroeders-gnambs-rasch
description: Example 1 of Schroeders and Gnambs (2025). How many persons do Rasch difficulties from two linked forms need?
replications: 438
linking: none    # The authors compare each estimate with its b as given, although the slopes vary around 0.98.
conditions:
  model: 2pl
  N: [100, 150, 200, 250, 300, 350, 400, 450, 500, 550, 600]
  parameters: {file: schroeders-gnambs-rasch-items.csv}
  booklets:      # Half of the persons get each form. The authors give each person one at random.
    items:
      - [1, 3, 5, 7, 9, 11, 13-18, 19, 21, 23, 25, 27, 29]
      - [2, 4, 6, 8, 10, 12, 13-18, 20, 22, 24, 26, 28, 30]
fit: rasch
metrics:
  - {metric: mse, parameter: b, by: item, items: [1, 15]}
tables:
  mse:
    caption: Mean squared error of the difficulty of an item in one form (1) and of one in both (15)
    metric: mse
    rows: N
    columns: item
