#include "data/pickles.h"

#include <map>
#include <utility>

namespace lockstep::testing {
namespace {

std::string little_endian(uint64_t value, int size) {
  std::string bytes;
  for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string latin1_to_utf8(const std::string& bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xc0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xbf : byte);
  }
  return text;
}

std::string transposed(const Pictures& pictures) {
  const int64_t size = pictures.shape.numel();
  std::string pixels;
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t n = 0; n < pictures.count(); ++n) pixels += pictures.pixels[n * size + i];
  }
  return pixels;
}

class Pickler {
 public:
  explicit Pickler(PickleStyle style) : style_(std::move(style)) {}

  std::string batch(const Pictures& pictures) {
    out_ += "}";
    remember();
    out_ += "(";
    key("batch_label");
    key("training batch 1 of 5");
    key(style_.labels_key);
    labels(pictures.labels);
    key("data");
    array("u1", {std::ssize(pictures.pixels) / 3072, 3072}, style_.column_major,
          style_.column_major ? transposed(pictures) : pictures.pixels);
    out_ += "u.";
    const std::string frame = style_.protocol >= 4 ? "\x95" + little_endian(out_.size(), 8) : "";
    return "\x80" + little_endian(style_.protocol, 1) + frame + out_;
  }

 private:
  void remember() {
    out_ += style_.protocol >= 4 ? "\x94" : "q" + little_endian(remembered_, 1);
    ++remembered_;
  }

  void integer(int64_t value) {
    if (value < 0 || value > 0xffff) {
      out_ += "J" + little_endian(value, 4);
    } else {
      out_ += value > 0xff ? "M" + little_endian(value, 2) : "K" + little_endian(value, 1);
    }
  }

  void counted(const std::string& short_op, const std::string& long_op, const std::string& value) {
    const bool is_short = !short_op.empty() && value.size() <= 0xff;
    out_ += (is_short ? short_op : long_op) + little_endian(value.size(), is_short ? 1 : 4) + value;
    remember();
  }

  void text(const std::string& value) {
    if (style_.python == 2) {
      counted("U", "T", value);
    } else {
      counted(style_.protocol >= 4 ? "\x8c" : "", "X", value);
    }
  }

  void bytes(const std::string& value) {
    if (style_.python == 2) {
      text(value);
    } else if (style_.protocol >= 3) {
      counted("C", "B", value);
    } else {
      global("_codecs", "encode");
      text(latin1_to_utf8(value));
      text("latin1");
      out_ += "\x86R";
    }
  }

  void key(const std::string& value) { style_.bytes_keys ? bytes(value) : text(value); }

  void global(const std::string& module, const std::string& name) {
    if (globals_.contains(name)) {
      out_ += "h" + little_endian(globals_[name], 1);
      return;
    }
    if (style_.protocol >= 4) {
      text(module);
      text(name);
      out_ += "\x93";
    } else {
      out_ += "c" + module + "\n" + name + "\n";
    }
    globals_[name] = remembered_;
    remember();
  }

  void labels(const std::vector<int64_t>& values) {
    if (style_.labels_as_array) {
      std::string data;
      for (const int64_t value : values) data += little_endian(value, 8);
      array("i8", {std::ssize(values)}, false, data);
      return;
    }
    out_ += "](";
    for (const int64_t value : values) integer(value);
    out_ += "e";
  }

  void dtype(const std::string& code) {
    global("numpy", "dtype");
    text(code);
    out_ += "\x89\x88\x87R(K\x03";
    text(code == "u1" ? "|" : "<");
    out_ += "NNN";
    for (const int value : {-1, -1, 0}) integer(value);
    out_ += "tb";
  }

  void array(const std::string& code, const std::vector<int64_t>& shape, bool column_major,
             const std::string& data) {
    const auto dimensions = [&](const std::vector<int64_t>& sizes) {
      for (const int64_t size : sizes) integer(size);
      out_ += sizes.size() == 1 ? "\x85" : "\x86";
    };
    if (style_.protocol == 5) {
      global(style_.numpy_core + ".numeric", "_frombuffer");
      out_ += "(\x96" + little_endian(data.size(), 8) + data;
      dtype(code);
      dimensions(shape);
      text(column_major ? "F" : "C");
      out_ += "tR";
      return;
    }
    global(style_.numpy_core + ".multiarray", "_reconstruct");
    global("numpy", "ndarray");
    dimensions({0});
    bytes("b");
    out_ += "\x87R(K\x01";
    dimensions(shape);
    dtype(code);
    out_ += column_major ? "\x88" : "\x89";
    bytes(data);
    out_ += "tb";
  }

  PickleStyle style_;
  std::string out_;
  int remembered_ = 0;
  std::map<std::string, int> globals_;
};

}  // namespace

std::string cifar_pickle(const Pictures& pictures, const PickleStyle& style) {
  return Pickler(style).batch(pictures);
}

}  // namespace lockstep::testing
