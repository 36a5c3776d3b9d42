#include "train/bad_pictures.h"

#include <sstream>
#include <utility>

#include "train/datasets.h"

namespace lockstep::train {

void BadPictures::note(const data::Dataset& dataset, const data::Batch& batch) {
  for (const auto& [index, cause] : batch.skipped)
    unshared_ += path_below_data(dataset, index) + '\0' + cause + '\0';
}

void BadPictures::share(dist::ProcessGroup& group, Console& console) {
  for (const std::string& news : dist::all_gather_strings(group, std::exchange(unshared_, {}))) {
    std::istringstream fields(news);
    for (std::string path, cause;
         std::getline(fields, path, '\0') && std::getline(fields, cause, '\0');) {
      if (!may_skip_) {
        throw StoppedByPicture(
            cause +
            "; `lockstep data` lists all such files, and --skip-bad-images passes over them");
      }
      if (skipped.emplace(path, cause).second) console.say("skipped: " + cause);
    }
  }
}

}  // namespace lockstep::train
