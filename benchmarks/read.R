# A matrix that common.run_r wrote: its two dimensions, then its columns.
read_matrix <- function(name) {
  values <- readBin(name, "double", file.size(name) / 8)
  matrix(values[-(1:2)], values[1], values[2])
}
