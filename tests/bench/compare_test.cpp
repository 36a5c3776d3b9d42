#include "bench/bench.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

/// The quartiles lie `spread` seconds to either side of the median.
Json step(const std::string& name, double median, double spread = 0.01) {
  return {{"kind", "step"},
          {"name", name},
          {"config", {{"threads", 2}}},
          {"seconds",
           {{"median", median},
            {"lower_quartile", median - spread},
            {"upper_quartile", median + spread},
            {"min", 0.1},
            {"max", 9},
            {"samples", 5}}},
          {"parts", {{"forward", 0.25}, {"backward", median - 0.25}}},
          {"figures", {{"peak_resident_bytes", 100 << 20}}}};
}

Json report(const std::vector<Json>& results) {
  return {{"format", 1}, {"environment", {{"commit", "abc"}, {"cores", 2}}}, {"results", results}};
}

Finished compare_texts(const std::string& before, const std::string& after,
                       const std::string& flags = "") {
  const TempFolder folder;
  write_file(folder / "a.json", before);
  write_file(folder / "b.json", after);
  return bench("compare " + flags, {folder / "a.json", folder / "b.json"});
}

TEST(Compare, TellsChangesFromNoise) {
  const Json before = report({step("up", 2), step("down", 1), step("slight", 1), step("wide", 1)});
  const Json after =
      report({step("wide", 1.3, 0.3), step("slight", 1.04), step("down", 1.5), step("up", 1)});
  const Finished finished = compare_texts(before.dump(), after.dump());
  EXPECT_EQ(finished.status, 0);
  EXPECT_EQ(finished.out,
            "step up: 2.00 s -> 1.00 s, 2.00x faster\n"
            "    backward: 1.75 s -> 750 ms\n"
            "step down: 1.00 s -> 1.50 s, 1.50x slower\n"
            "    backward: 750 ms -> 1.25 s\n"
            "1 faster, 1 slower, 2 within noise\n");
  EXPECT_THAT(compare_texts(before.dump(), after.dump(), "--threshold 2").out,
              HasSubstr("step slight: 1.00 s -> 1.04 s, 1.04x slower"));
}

TEST(Compare, NotesEnvironmentsSettingsMemoryAndWhatOnlyOneFileHas) {
  const Json before = report({step("both", 1), step("old", 1)});
  Json after = report({step("both", 1), step("new", 1)});
  after["environment"] = {{"commit", "def"}, {"cores", 2}, {"gpu", "H100"}};
  after["from_a_later_version"] = {1, 2};
  after["results"][0]["config"]["threads"] = 4;
  after["results"][0]["figures"]["peak_resident_bytes"] = 50 << 20;
  const std::string out = compare_texts(before.dump(), after.dump()).out;
  EXPECT_THAT(out, HasSubstr("differ:\n    commit: abc -> def\n    gpu: not set -> H100\n\n"));
  EXPECT_THAT(out, HasSubstr("within noise\n    threads: 2 -> 4\n"
                             "    peak resident memory: 100.0 MiB -> 50.0 MiB\n"));
  EXPECT_THAT(out, ::testing::ContainsRegex("old: only in .*a.json\nstep new: only in .*b.json"));
}

TEST(Compare, KnowsAProcessorWithoutTheCacheSizeThatOlderFilesAdd) {
  Json before = report({step("one", 1)});
  Json after = before;
  before["environment"]["processor"] = "Ryzen with Radeon Graphics with 512K of L2 cache";
  after["environment"]["processor"] = "Ryzen with Radeon Graphics";
  EXPECT_EQ(compare_texts(before.dump(), after.dump()).out,
            compare_texts(after.dump(), after.dump()).out);
}

TEST(Compare, RefusesBadFilesWithTheCause) {
  const std::string good = report({step("one", 1)}).dump();
  Json without_median = report({step("one", 1), step("two", 1)});
  without_median["results"][1]["seconds"]["median"] = "fast";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "b.json as a benchmark's results: it is not JSON"},
      {good.substr(0, good.size() / 2), "it is not JSON"},
      {std::string(1000, '[') + std::string(1000, ']'), "nested too deeply"},
      {"[]", "expected a number under \"format\""},
      {R"({"format": 2})", "it has format 2, and this version reads format 1"},
      {R"({"format": 1, "steps": 3})", "expected a list under \"results\""},
      {without_median.dump(), "result 2: expected a number under \"median\""},
      {report({step("one", 0, 0)}).dump(), "result 1: expected times above 0"},
      {report({step("one", 1), step("one", 1)}).dump(), "the same kind and name"},
      {report({step("other", 1)}).dump(), "no measurement in common"}};
  for (const auto& [text, cause] : cases) expect_refusal(compare_texts(good, text), cause);

  const TempFolder folder;
  expect_refusal(bench("compare", {folder / "absent", folder / "absent"}), "cannot read");
  expect_refusal(bench("compare", {folder / "absent"}), "AFTER is required");
}

}  // namespace
}  // namespace lockstep::testing
