#include "vision/model_card.h"

#include <nlohmann/json.hpp>

#include "lockstep/internal/check.h"
#include "lockstep/internal/json_limits.h"

namespace lockstep::vision {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t largest_side = 8192;

std::string as_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// A folder's name need not be UTF-8, and must still match the folder later. Such a one is stored
/// as numbers.
Json encode_name(const std::string& name) {
  if (Json::parse(as_text(name)) == name) return name;
  return std::vector<uint8_t>(name.begin(), name.end());
}

std::string decode_name(const Json& name) {
  if (name.is_string()) return name;
  const auto bytes = name.get<std::vector<uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

}  // namespace

data::Transform ModelCard::validation_transform() const {
  return data::compose({data::resize(resize), data::center_crop(crop)});
}

void ModelCard::set_photo_size(int64_t side) {
  crop = side;
  resize = (side * 256 + 112) / 224;
}

ModelCard imagenet_card() {
  return {
      .resize = 256, .crop = 224, .normalization = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}};
}

std::string encode_card(const ModelCard& card) {
  Json classes = Json::array();
  for (const std::string& name : card.classes) classes.push_back(encode_name(name));
  return as_text({{"classes", classes},
                  {"resize", card.resize},
                  {"crop", card.crop},
                  {"mean", card.normalization.mean},
                  {"std", card.normalization.std},
                  {"exif_orientation", card.exif_orientation}});
}

std::string classes_as_json(const ModelCard& card) {
  return as_text(card.classes);
}

std::optional<ModelCard> card_of(const train::Weights& weights) {
  if (weights.model_card.empty()) return std::nullopt;
  if (const auto cause = internal::json_over_limits(weights.model_card))
    internal::reject("cannot load {}: its model card is damaged: {}", weights.source, *cause);
  try {
    const Json json = Json::parse(weights.model_card);
    ModelCard card{.resize = json.at("resize"),
                   .crop = json.at("crop"),
                   .normalization = {json.at("mean"), json.at("std")},
                   .exif_orientation = json.value("exif_orientation", false)};
    for (const Json& name : json.at("classes")) card.classes.push_back(decode_name(name));
    if (card.crop < 1 || card.resize < card.crop || card.resize > largest_side) {
      internal::reject("cannot load {}: its model card has impossible sizes", weights.source);
    }
    return card;
  } catch (const Json::exception& cause) {
    internal::reject("cannot load {}: its model card is damaged ({})", weights.source,
                     cause.what());
  }
}

}  // namespace lockstep::vision
