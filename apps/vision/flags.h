#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/train/options.h"

#include "vision/datasets.h"

namespace lockstep::vision {

/// The flags of a classifier with this data set and this network as its defaults.
std::vector<train::Flag> classifier_flags(const DatasetInfo& dataset, const std::string& arch);

/// See Task::configure.
void check_flags(const DatasetInfo& dataset, train::Options& options);

/// The side of the photos from each epoch on, counted from 0, by an --image-size such as "224" or
/// "128:0,224:15". Throws an InputError, also for any size that `arch` cannot take.
std::map<int64_t, int64_t> image_sizes(const std::string& sizes, const std::string& arch);
int64_t image_size_in_epoch(const std::string& sizes, const std::string& arch, int64_t epoch);

}  // namespace lockstep::vision
