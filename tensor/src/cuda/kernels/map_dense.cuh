#pragma once

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/packs.cuh"

/// A function of floats on each element of aligned arrays, 16 bytes at a time.
namespace lockstep::cuda {

template <int Width, typename Function, typename... Inputs>
__device__ Floats<Width> apply_to_each(const Inputs&... inputs) {
  Floats<Width> results;
  for (int i = 0; i < Width; ++i) results[i] = Function()(inputs[i]...);
  return results;
}

template <int Width, typename Function, typename Out, typename... In>
__global__ void map_dense(int64_t count, Out* out, const In*... inputs) {
  const int64_t first = thread_number() * Width;
  if (first + Width <= count)
    return store(out + first, apply_to_each<Width, Function>(load<Width>(inputs + first)...));
  for (int64_t i = first; i < count; ++i)
    store(out + i, apply_to_each<1, Function>(load<1>(inputs + i)...));
}

template <typename Function, typename Out, typename... In>
void launch_map_dense(const Stream& stream, int64_t count, Out* out, const In*... inputs) {
  constexpr int width = std::max({full_width<Out>, full_width<In>...});
  launch(stream, line_of(divide_up(count, width)), map_dense<width, Function, Out, In...>, count,
         out, inputs...);
}

}  // namespace lockstep::cuda
