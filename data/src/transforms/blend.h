#pragma once

#include <cstdint>
#include <span>

namespace lockstep::data {

/// Weights are in fixed point with Pillow's precision, which gives Pillow's bits.
constexpr int weight_bits = 22;
/// The kernels work on whole blocks of this many bytes.
constexpr int64_t block = 16;

/// out[i] = the sum over k of weights[k] * lines[k * size + i], rounded, for each i below `size`.
void blend_lines(const uint8_t* lines, int64_t size, std::span<const int32_t> weights,
                 uint8_t* out);
/// The same bits on any processor, without vector instructions.
void blend_lines_plainly(const uint8_t* lines, int64_t size, std::span<const int32_t> weights,
                         uint8_t* out);

/// Transposes `block` x `block` bytes.
void transpose_block(const uint8_t* in, int64_t in_stride, uint8_t* out, int64_t out_stride);

}  // namespace lockstep::data
