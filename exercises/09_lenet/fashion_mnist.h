#pragma once

#include <cstdint>

#include "lockstep/data/dataset.h"

namespace course {

/// The first `count` pictures of Fashion-MNIST, as float32 of mean 0 and deviation 1. They come
/// from Debian's package if it is installed, and are else downloaded to ~/.cache/lockstep/datasets.
lockstep::data::TensorDataset fashion_mnist(lockstep::data::Split split, int64_t count);

}  // namespace course
