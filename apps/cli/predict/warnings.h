#pragma once

#include <cstdint>
#include <string>

#include "vision/model_card.h"

namespace lockstep::cli {

/// Writes a line to standard error, as "lockstep: warning: TEXT".
void tell_user(const char* kind, const std::string& text);

/// Warns of pictures that get an answer, but hardly a true one. It names the first few of each
/// kind, and counts the rest.
class PictureWarnings {
 public:
  PictureWarnings(const vision::ModelCard& card, bool inverts);

  /// `picture` is uint8, as the model will see it.
  void check(const std::string& path, const Tensor& picture);
  /// After the last picture.
  void count_the_rest() const;

 private:
  bool expects_dark_ground_;
  bool inverts_;
  int64_t blank_ = 0;
  int64_t on_light_ground_ = 0;
};

}  // namespace lockstep::cli
