#include "bench/loader.h"

#include "lockstep/internal/check.h"

#include "bench/made_up_data.h"
#include "bench/timer.h"

namespace lockstep::cli::bench {

Results measure_loader(const Request& request, dist::ProcessGroup& group) {
  MadeUpData data(request, group.membership());
  // Workers deliver in bursts, so a sample must span several batches of each.
  const Timing timing =
      time_calls(group, [&] { data.next_batch(); },
                 {.seconds = request.seconds, .least_calls = 1 + int64_t{2} * request.workers});
  return {
      {.kind = "loader",
       .name = fmt::format("{} {}px b{}", request.dataset, request.image_size, request.batch_size),
       .config = {{"dataset", request.dataset},
                  {"image_size", request.image_size},
                  {"batch_size", request.batch_size},
                  {"workers", int64_t{request.workers}},
                  {"no_augment", request.no_augment}},
       .seconds = timing,
       .figures = {
           {"images_per_second", static_cast<double>(request.batch_size) / timing.median}}}};
}

}  // namespace lockstep::cli::bench
