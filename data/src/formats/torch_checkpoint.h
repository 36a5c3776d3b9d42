#pragma once

#include <string>

#include "formats/pickle.h"

namespace lockstep::data {

struct ChosenStateDict {
  const PickleValue* dict;
  std::string key;         ///< The keys that lead to it, joined by dots.
  std::string other_keys;  ///< As a list for a message.
};

/// Finds the model's weights in what was given to torch.save: those under `key` if there are any,
/// else the only ones, else those under a conventional key. Throws an InputError that starts with
/// `name` if that leaves none, or several.
ChosenStateDict choose_state_dict(const PickleValue& root, const std::string& key,
                                  const std::string& name);

}  // namespace lockstep::data
