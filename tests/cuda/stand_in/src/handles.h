#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "machine.h"

namespace lockstep::stand_in {

/// Objects behind one of NVIDIA's handle types. No handle is given twice, so a stale one is seen.
template <typename Handle, typename Object>
class Handles {
 public:
  Handle add(Object object) {
    const auto handle = reinterpret_cast<Handle>(++last_);  // NOLINT(performance-no-int-to-ptr)
    living_.emplace(handle, std::move(object));
    return handle;
  }

  /// It is a violation if there is none.
  Object& find(const char* call, const char* kind, Handle handle) {
    const auto found = living_.find(handle);
    if (found == living_.end()) violation("%s on %s that was destroyed, or never made", call, kind);
    return found->second;
  }

  void remove(Handle handle) { living_.erase(handle); }

 private:
  std::map<Handle, Object> living_;
  uintptr_t last_ = 0;
};

}  // namespace lockstep::stand_in
