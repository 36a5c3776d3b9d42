#include "loader/sample_reader.h"

#include <typeinfo>

#include "lockstep/internal/check.h"

#include "pictures/decoders.h"

namespace lockstep::data {

SampleReader::SampleReader(const Dataset& dataset, const LoaderOptions& options)
    : dataset_(dataset), seed_(options.seed), on_bad_picture_(options.on_bad_picture) {
  if (!options.transform) return;
  const Transform whole = compose({options.transform});
  other_steps_ = *whole.target<Composition>();
  std::vector<Transform>& steps = other_steps_.steps;
  // A class that derives from ImageFolder may have a get() of its own.
  if (typeid(dataset) != typeid(ImageFolder) || steps.empty()) return;
  if (const auto* scaling = steps.front().target<Scaling>()) {
    files_ = &static_cast<const ImageFolder&>(dataset);
    first_step_ = *scaling;
    steps.erase(steps.begin());
  }
}

std::optional<IndexedSample> SampleReader::read(int64_t epoch, int64_t index,
                                                std::vector<SkippedSample>& skipped) const {
  int64_t candidate = index;
  do {
    try {
      Rng rng = sample_rng(seed_, epoch, candidate);
      return IndexedSample{candidate, transformed(candidate, rng)};
    } catch (const BadPicture& error) {
      if (on_bad_picture_ == OnBadPicture::stop) throw;
      skipped.push_back({candidate, error.what()});
      if (on_bad_picture_ == OnBadPicture::leave_out) return std::nullopt;
    }
    candidate = (candidate + 1) % dataset_.size();
  } while (candidate != index);
  internal::reject("none of the {} pictures can be read; {}", dataset_.size(),
                   skipped.back().cause);
}

Sample SampleReader::transformed(int64_t index, Rng& rng) const {
  Sample sample = files_ ? scaled_from_file(index, rng) : internal::read_sample(dataset_, index);
  if (!sample.image.defined() && !sample.tensors.empty()) return sample;
  sample.image = other_steps_(sample.image, rng);
  return sample;
}

Sample SampleReader::scaled_from_file(int64_t index, Rng& rng) const {
  const auto part_of = [this, &rng](Size2d size) {
    Rng preview = rng;
    return needed_part(first_step_.plan(size, preview));
  };
  const Pixels pixels =
      read_pixels(files_->folder() / files_->relative_path(index),
                  {.exif_orientation = files_->pictures_.exif_orientation, .needed_part = part_of});
  const PictureView<uint8_t> view = pixels.view();
  return {.image = resample(view, first_step_.plan({view.height, view.width}, rng)),
          .label = files_->label(index)};
}

}  // namespace lockstep::data
