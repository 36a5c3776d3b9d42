#include "vision/tta.h"

namespace lockstep::vision {

train::Task with_tta(train::Task task) {
  return task;
}

}  // namespace lockstep::vision
