#include "vision/eigen.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace lockstep::vision {
namespace {

/// Jacobi's rotation, which makes the elements at (p, q) and (q, p) zero.
void rotate(SquareMatrix& matrix, std::vector<Eigenpair>& pairs, size_t p, size_t q) {
  const double ratio = (matrix[q][q] - matrix[p][p]) / (2 * matrix[p][q]);
  const double tangent = (ratio < 0 ? -1 : 1) / (std::abs(ratio) + std::sqrt(ratio * ratio + 1));
  const double cosine = 1 / std::sqrt(tangent * tangent + 1);
  const double sine = tangent * cosine;
  const auto turn = [&](double& a, double& b) {
    b = sine * std::exchange(a, cosine * a - sine * b) + cosine * b;
  };
  for (std::vector<double>& row : matrix) turn(row[p], row[q]);
  for (size_t i = 0; i < matrix.size(); ++i) {
    turn(matrix[p][i], matrix[q][i]);
    turn(pairs[p].vector[i], pairs[q].vector[i]);
  }
}

}  // namespace

std::vector<Eigenpair> symmetric_eigenpairs(SquareMatrix matrix) {
  // It converges quadratically, in fewer than ten.
  constexpr int sweeps = 20;
  const size_t size = matrix.size();
  std::vector<Eigenpair> pairs(size, {.vector = std::vector<double>(size)});
  for (size_t i = 0; i < size; ++i) pairs[i].vector[i] = 1;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (size_t p = 0; p < size; ++p) {
      for (size_t q = p + 1; q < size; ++q) {
        if (matrix[p][q] != 0) rotate(matrix, pairs, p, q);
      }
    }
  }
  for (size_t i = 0; i < size; ++i) pairs[i].value = matrix[i][i];
  std::ranges::sort(pairs, {},
                    [](const Eigenpair& pair) { return std::tie(pair.value, pair.vector); });
  return pairs;
}

}  // namespace lockstep::vision
