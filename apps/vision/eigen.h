#pragma once

#include <vector>

namespace lockstep::vision {

using SquareMatrix = std::vector<std::vector<double>>;

struct Eigenpair {
  double value = 0;
  std::vector<double> vector{};  ///< Of length 1.
};

/// Of a small symmetric matrix, from the least value up. Unlike LAPACK's, its bits are the same on
/// every processor.
std::vector<Eigenpair> symmetric_eigenpairs(SquareMatrix matrix);

}  // namespace lockstep::vision
