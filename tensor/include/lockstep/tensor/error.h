#pragma once

#include <stdexcept>

namespace lockstep {

/// Everything that Lockstep throws. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An error that the person running the program can mend: a bad file, flag or setting.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace lockstep
