#include "cuda/portable/helpers.h"
#include "stand_in/control.h"

void lockstep::testing::in_each_stream_order(const std::function<void()>& check) {
  for (const stand_in::Drain drain : stand_in::all_drains) {
    SCOPED_TRACE(stand_in::name_of(drain));
    const stand_in::ScopedSettings scope([&](stand_in::Settings& settings) {
      settings.drain = drain;
      const bool is_odd = static_cast<int>(drain) % 2 == 1;
      if (is_odd) settings.thread_order = stand_in::ThreadOrder::descending;
    });
    check();
  }
}
