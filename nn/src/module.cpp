#include "lockstep/nn/module.h"

#include <algorithm>
#include <ranges>
#include <string_view>

#include "lockstep/internal/check.h"
#include "lockstep/internal/listing.h"

namespace lockstep::nn {
namespace {

std::string child_path(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

void add_finding(std::string& report, std::string_view label,
                 const std::vector<std::string>& keys) {
  if (keys.empty()) return;
  report +=
      fmt::format("{}{} {}", report.empty() ? "" : "; ", label, internal::list_first(8, keys));
}

IncompatibleKeys compare_keys(const StateDict& expected, const StateDict& given) {
  IncompatibleKeys keys;
  for (const auto& [name, tensor] : expected) {
    const auto found = given.find(name);
    if (found == given.end() || !found->second.defined()) {
      keys.missing_keys.push_back(name);
    } else if (found->second.shape() != tensor.shape()) {
      keys.mismatched_keys.push_back(name);
    }
  }
  for (const auto& [name, tensor] : given) {
    if (!expected.contains(name)) keys.unexpected_keys.push_back(name);
  }
  return keys;
}

void reject_incompatible(const IncompatibleKeys& keys, const StateDict& expected,
                         const StateDict& given) {
  std::vector<std::string> misshapen = keys.mismatched_keys;
  for (std::string& name : misshapen) {
    name += fmt::format(" is {} instead of {}", given.at(name).shape(), expected.at(name).shape());
  }
  std::string report;
  add_finding(report, "wrong shape:", misshapen);
  add_finding(report, "missing:", keys.missing_keys);
  add_finding(report, "unexpected:", keys.unexpected_keys);
  if (!report.empty()) internal::reject("the weights do not fit the model ({})", report);
}

}  // namespace

Variable Module::forward(const Variable& /*input*/) {
  throw Error("Module: this one does not override forward(const Variable&)");
}

Variable Module::forward_many(const std::vector<Variable>& inputs) {
  internal::fail("Module: this one got {} inputs, but does not override forward_many()",
                 inputs.size());
}

std::vector<Variable> Module::parameters() const {
  std::vector<Variable> variables;
  for (const auto& [name, variable] : named_parameters()) variables.push_back(variable);
  return variables;
}

std::vector<NamedVariable> Module::named_parameters() const {
  std::vector<NamedVariable> found;
  collect(&Module::parameters_, "", found);
  return found;
}

std::vector<NamedVariable> Module::named_buffers() const {
  std::vector<NamedVariable> found;
  collect(&Module::buffers_, "", found);
  return found;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, variable] : named_parameters()) state[name] = variable.value();
  for (const auto& [name, variable] : named_buffers()) state[name] = variable.value();
  return state;
}

void Module::load_state_dict(const StateDict& state) {
  load_state_dict(state, true);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it writes through shared storage.
IncompatibleKeys Module::load_state_dict(const StateDict& state, bool strict) {
  StateDict own = state_dict();
  IncompatibleKeys keys = compare_keys(own, state);
  if (strict) reject_incompatible(keys, own, state);
  for (const std::string& name : keys.missing_keys) own.erase(name);
  for (const std::string& name : keys.mismatched_keys) own.erase(name);
  for (auto& [name, tensor] : own) tensor.copy_from(state.at(name));
  return keys;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the shared variables.
void Module::set_requires_grad(bool required) {
  for (Variable& parameter : parameters()) {
    if (!required) parameter.zero_grad();
    parameter.set_requires_grad(required);
  }
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the shared variables.
void Module::to(Device device) {
  for (auto& [name, variable] : named_parameters()) variable.move_to(device);
  for (auto& [name, variable] : named_buffers()) variable.move_to(device);
}

void Module::train(bool training) {
  for_each_module([&](const std::string&, Module& module) { module.training_ = training; });
}

void Module::reseed(const Rng& rng) {
  uint64_t position = 0;
  for_each_module(
      [&](const std::string&, Module& module) { module.on_reseed(rng.fork(position++)); });
}

void Module::for_each_module(const std::function<void(const std::string&, Module&)>& visit) {
  std::vector<std::pair<std::string, Module*>> pending = {{"", this}};
  while (!pending.empty()) {
    const auto [path, module] = pending.back();
    pending.pop_back();
    visit(path, *module);
    for (const auto& [name, child] : std::views::reverse(module->children_)) {
      pending.emplace_back(child_path(path, name), child.get());
    }
  }
}

Variable Module::add_parameter(const std::string& name, Tensor value) {
  check_new_name(name);
  parameters_.push_back({name, Variable::parameter(std::move(value))});
  return parameters_.back().variable;
}

Variable Module::add_buffer(const std::string& name, Tensor value) {
  check_new_name(name);
  internal::require(value.defined(), "the buffer \"{}\" is undefined", name);
  buffers_.push_back({name, std::move(value)});
  return buffers_.back().variable;
}

Module& Module::adopt(const std::string& name, std::unique_ptr<Module> child) {
  check_new_name(name);
  return *children_.emplace_back(name, std::move(child)).second;
}

void Module::check_new_name(const std::string& name) const {
  internal::require(!name.empty() && name.find('.') == std::string::npos,
                    "\"{}\" cannot name a part of a module: it is empty or has a dot", name);
  const auto uses =
      std::ranges::count(parameters_, name, &NamedVariable::name) +
      std::ranges::count(buffers_, name, &NamedVariable::name) +
      std::ranges::count(children_, name, [](const auto& child) { return child.first; });
  internal::require(uses == 0, "the module already has a part named \"{}\"", name);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the modules are nested.
void Module::collect(Members members, const std::string& path,
                     std::vector<NamedVariable>& found) const {
  for (const auto& [name, variable] : this->*members) {
    found.push_back({child_path(path, name), variable});
  }
  for (const auto& [name, child] : children_)
    child->collect(members, child_path(path, name), found);
}

}  // namespace lockstep::nn
