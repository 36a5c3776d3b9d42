#include "formats/pickle.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "lockstep/internal/check.h"

#include "formats/bytes.h"
#include "formats/input.h"
#include "formats/pickle_ops.h"

// A pickle is a program for a stack machine, which Python's pickletools module documents.

namespace lockstep::data {
namespace {

using internal::reject;
using Kind = PickleValue::Kind;
using Op = PickleOp;

using KnownCallable = std::pair<std::string_view, Callable>;
constexpr auto known_callables = std::to_array<KnownCallable>({
    {"numpy.core.multiarray._reconstruct", Callable::reconstruct},
    {"numpy._core.multiarray._reconstruct", Callable::reconstruct},
    {"numpy.core.multiarray.scalar", Callable::scalar},
    {"numpy._core.multiarray.scalar", Callable::scalar},
    {"numpy.core.numeric._frombuffer", Callable::from_buffer},
    {"numpy._core.numeric._frombuffer", Callable::from_buffer},
    {"numpy.ndarray", Callable::ndarray},
    {"numpy.dtype", Callable::dtype},
    {"_codecs.encode", Callable::encode},
    {"__builtin__.bytes", Callable::bytes},
    {"builtins.bytes", Callable::bytes},
});

class Machine {
 public:
  // A one-byte instruction can make a value of about a hundred bytes. Real files have under fifty
  // for each picture or tensor, so the limit on work keeps the memory near the size of the file.
  // A training checkpoint may also hold long lists, such as the loss of every step.
  Machine(const std::string& name, std::span<char> bytes, Pickle::Holds holds,
          std::deque<PickleValue>& values)
      : name_(name),
        bytes_(bytes),
        rest_(bytes.data(), bytes.size()),
        takes_any_(holds == Pickle::Holds::any_objects),
        work_left_(takes_any_ ? 2'000'000 : 250'000 + bytes.size() / 64),
        values_(values) {}

  const PickleValue* run() {
    while (true) {
      spend(1);
      const auto op = static_cast<Op>(number(1));
      if (op == Op::stop) return pop();
      step(op);
    }
  }

  size_t position() const { return bytes_.size() - rest_.size(); }

 private:
  void step(Op op) {
    switch (op) {
      case Op::proto: return check_protocol(number(1));
      case Op::frame: number(8); return;
      case Op::mark: return marks_.push_back(stack_.size());

      case Op::binfloat: take(8); [[fallthrough]];
      case Op::none: return push({});
      case Op::newtrue: return push_integer(1);
      case Op::newfalse: return push_integer(0);
      case Op::binint1: return push_integer(static_cast<int64_t>(number(1)));
      case Op::binint2: return push_integer(static_cast<int64_t>(number(2)));
      case Op::binint: return push_signed(4);
      case Op::long1: return push_signed(number(1));

      case Op::short_binstring:
      case Op::short_binbytes: return push_string(Kind::bytes, number(1));
      case Op::binstring:
      case Op::binbytes: return push_string(Kind::bytes, number(4));
      case Op::binbytes8:
      case Op::bytearray8: return push_string(Kind::bytes, number(8));
      case Op::short_binunicode: return push_string(Kind::text, number(1));
      case Op::binunicode: return push_string(Kind::text, number(4));
      case Op::binunicode8: return push_string(Kind::text, number(8));

      case Op::empty_list:
      case Op::empty_tuple: return push_sequence(0);
      case Op::tuple1: return push_sequence(1);
      case Op::tuple2: return push_sequence(2);
      case Op::tuple3: return push_sequence(3);
      case Op::tuple: return push_sequence(pop_mark());
      case Op::append: return extend(Kind::sequence, 1);
      case Op::appends: return extend(Kind::sequence, pop_mark());
      case Op::empty_dict: return push({.kind = Kind::dict});
      case Op::setitem: return extend(Kind::dict, 2);
      case Op::setitems: return extend(Kind::dict, pop_mark());

      case Op::binput: return remember(number(1));
      case Op::long_binput: return remember(number(4));
      case Op::memoize: return remember(memo_.size());
      case Op::binget: return recall(number(1));
      case Op::long_binget: return recall(number(4));

      case Op::global: return global();
      case Op::stack_global: return stack_global();
      case Op::reduce: return reduce();
      case Op::build: return build();
      default: return takes_any_ ? step_among_objects(op) : unsupported(op);
    }
  }

  void step_among_objects(Op op) {
    switch (op) {
      case Op::pop: pop(); return;
      case Op::pop_mark:
      case Op::additems: pop(pop_mark()); return;
      case Op::obj:
      case Op::frozenset: pop(pop_mark()); [[fallthrough]];
      case Op::empty_set: return push({});
      case Op::decimal_int: return push_decimal(line());
      case Op::long4: return push_signed(number(4));
      case Op::newobj_ex: pop(); [[fallthrough]];
      case Op::newobj: return reduce();
      case Op::binpersid: return push({.kind = Kind::persistent, .items = copy(pop()->items)});
      default: unsupported(op);
    }
  }

  [[noreturn]] void unsupported(Op op) const {
    damaged(fmt::format("instruction {:#04x} is not supported", static_cast<int>(op)));
  }

  void spend(size_t work) {
    if (work > work_left_) damaged("it has far too many objects");
    work_left_ -= work;
  }

  /// The memo can bring a long list back any number of times.
  std::vector<PickleValue*> copy(const std::vector<PickleValue*>& items) {
    spend(items.size() / 8);
    return items;
  }

  [[noreturn]] void damaged(std::string_view cause) const {
    reject("{}: cannot be read as a pickle{}: {}, at byte {}", name_,
           takes_any_ ? "" : " of arrays", cause, position());
  }

  void check_protocol(uint64_t protocol) const {
    if (protocol < 2 || protocol > 5) damaged(fmt::format("protocol {} is not 2 to 5", protocol));
  }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) reject("{}: is cut short: the pickle ends early", name_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t size) { return little_endian(take(size)); }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  void push(PickleValue value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  void push_integer(int64_t value) { push({.kind = Kind::integer, .integer = value}); }
  void push_string(Kind kind, uint64_t size) { push({.kind = kind, .bytes = take(size)}); }
  void push_sequence(size_t count) { push({.kind = Kind::sequence, .items = pop(count)}); }

  void push_signed(size_t size) {
    if (size <= 8) return push_integer(sign_extend(number(size), size));
    if (!takes_any_) damaged("an integer is too large");
    take(size);
    push({});
  }

  /// Python 2 spells those of 33 to 64 bits so.
  void push_decimal(std::string_view digits) {
    int64_t value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc())
      damaged("an integer is malformed");
    push_integer(value);
  }

  void need(size_t count) const {
    const size_t floor = marks_.empty() ? 0 : marks_.back();
    if (count > stack_.size() - floor) damaged("a value is missing");
  }

  PickleValue* top() const {
    need(1);
    return stack_.back();
  }

  std::vector<PickleValue*> pop(size_t count) {
    need(count);
    std::vector<PickleValue*> popped(stack_.end() - static_cast<int64_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  PickleValue* pop() { return pop(1).front(); }

  /// Returns the number of values above the mark.
  size_t pop_mark() {
    if (marks_.empty()) damaged("a mark is missing");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void extend(Kind kind, size_t count) {
    const std::vector<PickleValue*> items = pop(count);
    PickleValue& container = *top();
    // An object that is given items is a subclass of dict or list.
    if (takes_any_ && (container.kind == Kind::call || container.kind == Kind::other))
      container = {.kind = kind};
    if (container.kind != kind || (kind == Kind::dict && count % 2 != 0)) {
      damaged("items do not fit their container");
    }
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void remember(uint64_t key) { memo_[key] = top(); }

  void recall(uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) damaged("it refers to a value that it has not stored");
    stack_.push_back(found->second);
  }

  void global() {
    push({.kind = Kind::text, .bytes = line()});
    push({.kind = Kind::text, .bytes = line()});
    stack_global();
  }

  void stack_global() {
    push({.kind = Kind::callable, .items = pop(2)});
    if (takes_any_) return;
    const std::string name = top()->name();
    const auto* known = std::ranges::find(known_callables, name, &KnownCallable::first);
    if (known == known_callables.end()) damaged(fmt::format("it asks to run {}", name));
    top()->callable = known->second;
  }

  void reduce() {
    PickleValue& arguments = *pop();
    const PickleValue& function = *pop();
    if ((function.kind != Kind::callable && !takes_any_) || arguments.kind != Kind::sequence) {
      damaged("a call is malformed");
    }
    if (takes_any_) return push_object(function, arguments.items);
    if (arguments.items.size() > 8) damaged("a call has too many arguments");

    // Protocol 2 has no instruction for Python 3's bytes, and spells them as one of two calls.
    if (function.callable == Callable::encode) {
      push_latin1(arguments.items);
    } else if (function.callable == Callable::bytes && arguments.items.empty()) {
      push({.kind = Kind::bytes});
    } else {
      push({.kind = Kind::call,
            .callable = function.callable,
            .items = arguments.items,
            .function = &function});
    }
  }

  void push_object(const PickleValue& function, const std::vector<PickleValue*>& arguments) {
    if (arguments.size() != 1 || function.name() != "collections.OrderedDict")
      return push({.kind = Kind::call, .items = copy(arguments), .function = &function});
    // Python 2 passes it a list of pairs.
    spend(arguments[0]->items.size());
    PickleValue dict{.kind = Kind::dict};
    for (const PickleValue* pair : arguments[0]->items) {
      if (pair->items.size() != 2) damaged("items do not fit their container");
      dict.items.insert(dict.items.end(), pair->items.begin(), pair->items.end());
    }
    push(std::move(dict));
  }

  void build() {
    const PickleValue* state = pop();
    top()->state = state;
  }

  /// Turns the text itself into bytes, in place, since it may be all the pixels.
  void push_latin1(const std::vector<PickleValue*>& arguments) {
    if (arguments.size() != 2 || arguments[1]->bytes != "latin1") damaged("bytes are not Latin-1");
    PickleValue& value = *arguments[0];
    if (value.kind == Kind::text) {
      const std::string_view text = value.bytes;
      char* out = bytes_.data() + (text.data() - bytes_.data());
      size_t size = 0;
      for (size_t i = 0; i < text.size(); ++i) {
        unsigned code = static_cast<uint8_t>(text[i]);
        if (code >= 0x80) {
          if ((code & 0xfe) != 0xc2 || ++i == text.size()) damaged("bytes are not Latin-1");
          code = code << 6 | (text[i] & 0x3f);
        }
        out[size++] = static_cast<char>(code);
      }
      value = {.kind = Kind::bytes, .bytes = {out, size}};
    }
    stack_.push_back(&value);
  }

  const std::string& name_;
  std::span<char> bytes_;
  std::string_view rest_;
  bool takes_any_;
  size_t work_left_;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, PickleValue*> memo_;
};

}  // namespace

const PickleValue* PickleValue::find(std::string_view key) const {
  const PickleValue* found = nullptr;
  for (size_t i = 0; kind == Kind::dict && i < items.size(); i += 2) {
    if (items[i]->bytes == key) found = items[i + 1];
  }
  return found;
}

std::string PickleValue::name() const {
  const PickleValue* named = kind == Kind::call ? function : this;
  if (named == nullptr || named->kind != Kind::callable) return "";
  return printable(named->items[0]->bytes) + "." + printable(named->items[1]->bytes);
}

Pickle::Pickle(const std::string& name, std::span<char> bytes, Holds holds) {
  Machine machine(name, bytes, holds, values_);
  root_ = machine.run();
  size_ = machine.position();
}

}  // namespace lockstep::data
