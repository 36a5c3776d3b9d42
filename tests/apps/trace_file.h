#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "support/temp_folder.h"

namespace lockstep::testing {

/// The complete events of a run's trace.json.
class TraceFile {
 public:
  struct Event {
    std::string category;
    std::string name;
    int rank;
    int64_t step;
    int64_t begin;
    int64_t end;
  };

  explicit TraceFile(const std::filesystem::path& folder) {
    const nlohmann::json json = nlohmann::json::parse(read_file(folder / "trace.json"));
    for (const nlohmann::json& event : json.at("traceEvents")) {
      if (event.at("ph") != "X") continue;
      const int64_t begin = event.at("ts");
      events_.push_back({event.at("cat"), event.at("name"), event.at("pid"),
                         event.at("args").at("step"), begin,
                         begin + event.at("dur").get<int64_t>()});
    }
  }

  const std::vector<Event>& events() const { return events_; }

  std::vector<Event> of(int rank, const std::string& category) const {
    std::vector<Event> found = events_;
    std::erase_if(found, [&](const Event& e) { return e.rank != rank || e.category != category; });
    return found;
  }

  int64_t collectives_during_backward(int rank) const {
    const std::vector<Event> backward = of(rank, "backward");
    return std::ranges::count_if(of(rank, "collective"), [&](const Event& collective) {
      return std::ranges::any_of(backward, [&](const Event& span) {
        return collective.begin < span.end && span.begin < collective.end;
      });
    });
  }

 private:
  std::vector<Event> events_;
};

}  // namespace lockstep::testing
