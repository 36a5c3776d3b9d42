#pragma once

#include <functional>
#include <memory>

#include "lockstep/train/callback.h"

#include "vision/model_card.h"

namespace lockstep::vision {

/// Gives the report the confusion matrix and the most confident mistakes of the best weights, and
/// warns of weights that have one answer for all pictures. It reads the metrics of with_scores().
std::shared_ptr<train::Callback> review_of_answers(std::function<const ModelCard&()> card);

}  // namespace lockstep::vision
