#include <algorithm>

#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr size_t buckets_in_view = 12;
constexpr size_t most_buckets = 200;
constexpr size_t parameters_in_view = 10;
constexpr size_t most_parameters = 1000;  // On the whole page.

std::string parameters_of(const Bucket& bucket, size_t limit) {
  const std::vector<Text>& names = bucket.parameters;
  std::string html;
  for (size_t i = 0; i < std::min(names.size(), limit); ++i) {
    html += (i == 0 ? "" : ", ") + isolated(names[i]);
  }
  if (names.size() > limit) html += fmt::format(" and {} more", names.size() - limit);
  if (names.size() <= parameters_in_view) return html;
  return collapsed(fmt::format("{}, from {} to {}", counted(std::ssize(names), "parameter tensor"),
                               names.front().shortened(), names.back().shortened()),
                   html);
}

std::string buckets_caption(const Run& run) {
  const Text mode = run.setting("sync");
  if (run.world_size == 1) {
    return "Gradients are packed into buckets, last layer first. A single rank sends nothing; with "
           "more, each bucket is one all-reduce.";
  }
  if (mode == Text("overlap") && run.buckets.size() == 1) {
    return "All gradients fit into one bucket, which is full only when backward ends. With a "
           "smaller <code>--bucket-mb</code>, the first all-reduce would start sooner.";
  }
  if (mode == Text("naive")) {
    return "With <code>--sync naive</code> each parameter tensor has an all-reduce of its own, "
           "after backward. Each one pays the link's latency, however small it is.";
  }
  return fmt::format(
      "Gradients are packed into buckets, last layer first, which is the order in which backward "
      "finds them. Each bucket is one all-reduce, {}.",
      mode == Text("bucketed") ? "which with <code>--sync bucketed</code> starts after backward"
                               : "which starts as soon as the bucket is full");
}

}  // namespace

std::string buckets(const Run& run) {
  if (run.buckets.empty()) return "";
  int64_t total = 0;
  int64_t largest = 1;
  for (const Bucket& bucket : run.buckets) {
    total += bucket.bytes;
    largest = std::max(largest, bucket.bytes);
  }
  const size_t shown = std::min(run.buckets.size(), most_buckets);
  std::vector<Cells> in_view;
  std::vector<Cells> later;
  for (size_t i = 0; i < shown; ++i) {
    const Bucket& bucket = run.buckets[i];
    const std::string size =
        fmt::format(R"(<span title="{}">{}</span><div class="bar" style="width:{}%"></div>)",
                    counted(bucket.bytes, "byte", Digits::grouped), as_size(bucket.bytes),
                    100 * bucket.bytes / largest);
    (i < buckets_in_view ? in_view : later)
        .push_back({std::to_string(i), size, parameters_of(bucket, most_parameters / shown)});
  }
  const Cells headings = {"Bucket", "Size", "Parameter tensors"};
  std::string html = table("buckets", headings, in_view);
  if (!later.empty()) {
    html += collapsed(counted(std::ssize(later), "more bucket"), table("buckets", headings, later));
  }
  html += note_on_first(shown, run.buckets.size(), "bucket");
  html += note(fmt::format("In all, {} in {}. Each gradient is padded to a multiple of 256 bytes.",
                           counted(total, "byte", Digits::grouped),
                           counted(std::ssize(run.buckets), "bucket")));
  return section("The buckets", buckets_caption(run), html);
}

}  // namespace lockstep::train::report
