#include "report/study/study.h"

#include <gmock/gmock.h>

#include "report/report.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::train::report {
namespace {

class Studies : public ::testing::Test {
 protected:
  /// `config` and `more` are members of JSON objects, each with a comma in front. Of two members
  /// with one name, the later counts.
  std::filesystem::path add(int seed, int top1, const std::string& config = "",
                            const std::string& more = "") {
    return add_file(
        "summary.json",
        fmt::format(R"({{"app":"a","weights_sha256":"{}","steps":4,"world_size":1,)"
                    R"("train":{{"loss":1}},"config":{{"seed":{},"lr":0.1{}}},)"
                    R"("validation":{{"samples":100,"loss":0.5,"correct_top1":{}}}{}}})",
                    top1, seed, config, top1, more));
  }

  void add_seeds(std::initializer_list<int> scores, const std::string& config) {
    for (const int top1 : scores) add(static_cast<int>(folders.size()), top1, config);
  }

  std::filesystem::path add_file(const char* name, const std::string& text) {
    folders.push_back(root / fmt::format("run{}", folders.size()));
    testing::write_file(folders.back() / name, text);
    return folders.back();
  }

  Study study() const { return study_of(read_trials(folders)); }

  std::vector<size_t> sizes() const {
    std::vector<size_t> all;
    for (const Group& group : study().groups) all.insert(all.end(), group.counted.size());
    return all;
  }

  std::string warnings() const {
    std::string text;
    for (const Text& warning : study().warnings) text += warning.bytes() + "\n";
    return text;
  }

  static std::string data(const char* training, const char* validation) {
    return fmt::format(
        R"(,"environment":{{"data":{{"train":{{"sha256":"{}"}},"validation":{{"sha256":"{}"}}}}}})",
        training, validation);
  }

  static std::string steps(const std::vector<std::pair<int, int>>& losses) {
    std::string lines;
    for (const auto& [step, loss] : losses)
      lines += fmt::format("{{\"kind\":\"step\",\"step\":{},\"loss\":{}}}\n", step, loss);
    return lines;
  }

  testing::TempFolder root;
  std::vector<std::filesystem::path> folders;
};

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(Studies, AreNotSplitByWhatDecidesNoResult) {
  add(1, 90, R"(,"save_dir":"x","threads":2,"data":"here","init_from":"w")",
      data("t", "v") + R"(,"world_size":2)");
  add(2, 91, R"(,"sync":"naive","simulated_mbps":9,"data":"there","init_from":"./w")",
      data("t", "v") + R"(,"virtual_ranks":2)");
  testing::write_file(add(3, 92, R"(,"mine":1,"init_from":"w")", data("t", "v")) / "details.json",
                      R"({"app":"a","world_size":2,"local_settings":["mine"],)"
                      R"("config":{"seed":3,"lr":0.1,"mine":1,"init_from":"w"}})");
  EXPECT_THAT(sizes(), ElementsAre(3));
  EXPECT_EQ(warnings(), "");
}

TEST_F(Studies, AreSplitByAllThatDoes) {
  int seed = 0;
  for (const char* config : {"", R"(,"lr":0.2)", R"(,"init_from":"w")", R"(,"max_steps":4)",
                             R"(,"mine":2)", R"(,"mine":[1,2])", R"(,"data":"unknown")"})
    add(++seed, 90, config);
  for (const std::string& more :
       std::vector<std::string>{R"(,"app":"b")", R"(,"steps":5)", R"(,"virtual_ranks":2)",
                                data("t", "v"), data("u", "v"), data("t", "w")})
    add(++seed, 90, "", more);
  EXPECT_EQ(sizes(), std::vector<size_t>(folders.size(), 1));
}

TEST_F(Studies, LetPatienceEndEachSeedAtItsOwnStep) {
  add(1, 90, R"(,"patience":2)");
  add(2, 91, R"(,"patience":2)", R"(,"steps":9)");
  EXPECT_THAT(sizes(), ElementsAre(2));
}

TEST_F(Studies, GiveAnOlderRunTheDefaultsOfNewerFlags) {
  add(1, 90);
  add(2, 91, R"(,"compress":"none","model_ema":false,"mixup":0.0,"decay":null)");
  add(3, 80, R"(,"compress":"bf16","model_ema":false,"mixup":0.0,"decay":null)");
  add(4, 70, R"(,"compress":"none","model_ema":false,"mixup":0.0,"decay":0.0)");
  EXPECT_THAT(sizes(), ElementsAre(2, 1, 1));
  EXPECT_THAT(as_csv(study()), AllOf(HasSubstr("left_out,compress,decay,top1_mean"),
                                     HasSubstr("\n1,2,0,none,,90.5,")));
}

TEST_F(Studies, NameEachRunThatDoesNotCount) {
  const std::filesystem::path first = add(1, 90);
  add(2, 92);
  add(1, 90);
  add(2, 10);
  add(3, 10, "", R"(,"validation":null)");
  add_file("details.json", R"({"app":"a","world_size":1,"config":{"seed":4,"lr":0.1}})");
  add_file("details.json", R"({"app":"a","world_size":1,"config":{"seed":4,"lr":99}})");
  add_file("summary.json", "{");
  add_file("notes.txt", "");
  folders.push_back(first / ".");
  EXPECT_THAT(as_csv(study()),
              AllOf(HasSubstr("\n1,2,4,0.1,91,1.41421356237,"), HasSubstr("\n2,0,1,99,,,")));
  EXPECT_THAT(as_terminal_text(study()), HasSubstr("2 of 6"));
  for (const std::string& text : {warnings(), study_results(study())}) {
    for (const char* pattern :
         {"run2 is left out of group 1[^\n]*seed 1[^\n]*the same weights",
          "run3 is left out of group 1[^\n]*seed 2[^\n]*other weights", "run4[^\n]*no validation",
          "run5 is left out of group 1[^\n]*unfinished", "run6 is left out of group 2",
          "run7/summary.json is damaged", "run8 is not a run", "run0/. is named twice"}) {
      EXPECT_THAT(text, ContainsRegex(pattern));
    }
  }
}

TEST_F(Studies, RefuseAPathToNothingAndOnlyDamagedRuns) {
  add_file("summary.json", "{");
  EXPECT_REFUSED(study(), "summary.json is damaged");
  add(1, 90);
  folders.push_back(root / "absent");
  EXPECT_REFUSED(study(), "absent", "No such file");
}

TEST_F(Studies, WarnOfWhatIsOddAboutRunsThatCount) {
  add(1, 90, "", R"(,"environment":{"arithmetic":"1"},"train":{"loss":null})");
  add(2, 91);
  add(1, 0, R"(,"no_validate":true)", R"(,"validation":null)");
  EXPECT_THAT(warnings(), AllOf(HasSubstr("group 1 mixes runs that differ in: arithmetic"),
                                HasSubstr("train_loss in only 1 of its 2 runs"),
                                HasSubstr("group 2 has no validation")));
  EXPECT_THAT(as_terminal_text(study()), HasSubstr("Training loss"));
}

TEST_F(Studies, SayWhenAGapIsWithinTheNoise) {
  add_seeds({87, 88, 89}, R"(,"lr":2)");
  add_seeds({90, 91, 92}, R"(,"lr":1)");
  EXPECT_THAT(
      as_terminal_text(study()),
      AllOf(ContainsRegex("1 +3 +91.00 +1.00 +88.52 to 93.48 +lr=1"),
            ContainsRegex("-3.00 +0.021 +beyond the noise +lr=2"), Not(HasSubstr("within"))));
  // The same gap is less convincing as one of many.
  add_seeds({89, 90, 92}, R"(,"lr":3)");
  add_seeds({99}, R"(,"lr":4)");
  EXPECT_THAT(as_terminal_text(study()),
              AllOf(HasSubstr("gap to 2"), ContainsRegex("0.021 +borderline +lr=2"),
                    ContainsRegex("within the noise +lr=3"), ContainsRegex("too few seeds +lr=4")));
}

TEST_F(Studies, JudgeNeitherEqualSeedsNorOtherValidationSets) {
  add_seeds({90, 90}, "");
  add_seeds({10, 10}, R"(,"lr":2)");
  add(1, 50, "", data("t", "other"));
  add(2, 51, "", data("t", "other"));
  const Study all = study();
  EXPECT_EQ(all.from_reference(2, 0).verdict->words, "no spread");
  EXPECT_EQ(all.difference(0, 1, 0).verdict, nullptr);
  EXPECT_EQ(all.pairs, 1);
}

TEST_F(Studies, RankATaskWithoutAccuracyByItsLoss) {
  for (int run = 0; run < 4; ++run) {
    const std::string config = fmt::format(R"("config":{{"seed":{},"lr":{}}})", run, run / 2);
    const std::filesystem::path folder =
        add(run, 0, "",
            fmt::format(R"(,{},"validation":{{"samples":9,"loss":{},"mae":{}}})", config, 9 - run,
                        run));
    testing::write_file(folder / "details.json",
                        R"({"app":"a","metrics":[{"name":"mae","kind":"mean"}],)" + config + "}");
  }
  EXPECT_THAT(as_terminal_text(study()),
              AllOf(ContainsRegex("Validation loss\n[^\n]*\n +1 +2 +6.500[^\n]*lr=1"),
                    HasSubstr("Validation mae"), Not(HasSubstr("ccuracy"))));
  EXPECT_THAT(as_csv(study()), AllOf(HasSubstr(",mae_mean,"), HasSubstr(",top1_mean,top1_std,")));
}

TEST_F(Studies, ShowTestTimeAugmentation) {
  const std::filesystem::path first =
      add(1, 90, "", R"(,"validation_tta":{"samples":100,"loss":0.4,"correct_top1":93})");
  add(2, 91, "", R"(,"validation_tta":{"samples":100,"loss":0.4,"correct_top1":95})");
  EXPECT_THAT(html_for({first}), HasSubstr("Top-1 accuracy with TTA<b>93.00%"));
  EXPECT_THAT(html_for(folders), HasSubstr("with TTA</th><td>93.00%</td><td>95.00%"));
  EXPECT_THAT(as_terminal_text(study()), ContainsRegex("with TTA[^\n]*\n[^\n]*\n +1 +2 +94.00"));
  EXPECT_THAT(as_csv(study()), HasSubstr(",top1_tta_mean,"));
}

TEST_F(Studies, LeaveOutTop5WithFiveClassesOrFewer) {
  const auto csv_with = [&](const std::string& classes) {
    const std::filesystem::path folder =
        add(1, 90, "", R"(,"validation":{"samples":100,"correct_top1":90,"correct_top5":100})");
    testing::write_file(folder / "details.json",
                        R"({"app":"a","config":{"seed":1,"lr":0.1},"classes":[)" + classes + "]}");
    return as_csv(study_of(read_trials({folder})));
  };
  EXPECT_THAT(csv_with("1,2,3,4,5"),
              AllOf(HasSubstr("\n1,1,0,90,"), ::testing::Not(HasSubstr("top5"))));
  EXPECT_THAT(csv_with("1,2,3,4,5,6"), HasSubstr("top5_mean"));
}

TEST_F(Studies, KeepSettingsAsText) {
  const std::vector<std::pair<std::string, std::string>> fields = {
      {"-0.5", "-0.5"},
      {R"("-0.5")", "'-0.5"},
      {R"("=1+1")", "'=1+1"},
      {R"("+a")", "'+a"},
      {R"("@a")", "'@a"},
      {R"(" =a")", R"("' =a")"},
      {R"("\t=a")", "\"'\t=a\""},
      {R"("a,\"b\"\n=c")", "\"a,\"\"b\"\"\n=c\""},
      {R"("<q>\u001b[2J")", R"(<q>\x1b[2J)"}};
  for (const auto& [json, field] : fields) add(1, 90, R"(,"=<q>":)" + json);
  add(1, 90, R"(,"runs":7)");
  const Study all = study();
  const std::string csv = as_csv(all);
  EXPECT_TRUE(csv.starts_with("group,runs,left_out,'=<q>,runs_,top1_mean,"));
  for (const auto& [json, field] : fields) EXPECT_THAT(csv, HasSubstr(",1,0," + field + ",,90,"));
  EXPECT_THAT(as_terminal_text(all), AllOf(Not(HasSubstr("\x1b")), HasSubstr(R"(\x0a=c)")));
  EXPECT_THAT(study_results(all), AllOf(Not(HasSubstr("<q")), HasSubstr("&#60;q&#62;\\x1b")));
}

TEST_F(Studies, DrawABandAsFarAsTheShortestRunGoes) {
  const std::string long_run = R"(,"steps":9)";
  testing::write_file(add(1, 90, "", long_run) / "metrics.jsonl", steps({{2, 4}, {4, 2}, {6, 99}}));
  testing::write_file(add(2, 91, "", long_run) / "metrics.jsonl",
                      steps({{1, 3}, {2, 1}, {3, 0}, {4, 0}}));
  // The stretches are steps 1 to 2, and 3 to 4. The axis goes from 0 to 4.
  EXPECT_THAT(study_curves(study()),
              AllOf(HasSubstr(R"(class="band" d="M0.00 0.0L100.00 95.0L100.00 190.0L0.00 95.0Z")"),
                    HasSubstr(R"(d="M0.00 47.5L100.00 142.5")")));
}

TEST_F(Studies, KeepALossThatExplodedFromFlatteningTheOthers) {
  testing::write_file(add(1, 90) / "metrics.jsonl", steps({{1, 2}, {2, 1}}));
  testing::write_file(add(1, 10, R"(,"lr":9)") / "metrics.jsonl", steps({{1, 2}, {2, 5000}}));
  EXPECT_THAT(study_curves(study()),
              AllOf(HasSubstr(group_badge(1) + " is not drawn: it reaches 5,000"),
                    Not(HasSubstr("logarithmic"))));
}

TEST_F(Studies, GiveEachChartNoMoreGroupsThanThereAreColours) {
  for (int group = 0; group < 10; ++group) {
    testing::write_file(add(1, group, fmt::format(R"(,"lr":{})", group)) / "metrics.jsonl",
                        steps({{1, 2}, {2, 1}}));
  }
  const std::string html = study_curves(study());
  const size_t second = html.find("<summary>Groups 9 to 10");
  ASSERT_NE(second, std::string::npos);
  EXPECT_LT(html.find(group_badge(7)), second);
  EXPECT_GT(html.find(group_badge(8)), second);
}

}  // namespace
}  // namespace lockstep::train::report
