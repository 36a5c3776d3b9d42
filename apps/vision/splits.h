#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/data/image_folder.h"

/// Where the classes of training and validation lie in DATA. Each function throws an InputError
/// that says what it found instead.
namespace lockstep::vision {

/// The folder of that split, if DATA has one with folders in it. Without them it is a class, such
/// as trains among vehicles.
std::optional<std::filesystem::path> split_in(const std::filesystem::path& root, data::Split split);

/// If it `may_be_unsplit`, that can be DATA itself.
std::filesystem::path training_folder(const std::filesystem::path& root, bool may_be_unsplit);
std::filesystem::path validation_folder(const std::filesystem::path& root);

/// Refuses a `folder` whose only class, which is not among the `known`, just holds the real ones.
void require_classes_at_top(const std::filesystem::path& folder, const std::filesystem::path& root,
                            const std::vector<std::string>& known);

/// Refuses to save a run among the classes of an unsplit DATA, where the next start would take its
/// folder for one. An empty `save_dir` stands for the default.
void require_run_outside(const std::filesystem::path& root, const std::string& save_dir);

/// Says so if the folders inside the classes recur, as classes do inside splits of other names.
std::optional<std::string> doubt_about_classes(const std::filesystem::path& folder);

/// Numbers the names that a list repeats, as ImageNet's does "crane". None may be in `folder`.
std::vector<std::string> without_repeats(std::vector<std::string> classes,
                                         const std::filesystem::path& folder);

/// Whether its classes lie in DATA itself.
bool is_unsplit(const data::ImageFolder& pictures);

struct HeldOut {
  data::ImageFolder train;
  data::ImageFolder validation;
};

/// Holds out the `fraction` of each class whose paths from DATA have the lowest SHA-256. Each side
/// gets at least one picture of a class that has two.
HeldOut hold_out(const data::ImageFolder& all, double fraction);

/// The indices of each class's samples, rising.
std::vector<std::vector<int64_t>> samples_by_class(const data::ImageFolder& pictures);

}  // namespace lockstep::vision
