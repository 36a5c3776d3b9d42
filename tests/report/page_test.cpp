#include <vector>

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "report/axis.h"
#include "report/report.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::train::report {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// A run's folder with made-up files.
class Folder {
 public:
  explicit Folder(const std::string& name = "run") : path_(parent_ / name) {}

  const std::filesystem::path& path() const { return path_; }

  Folder& with(const char* file, std::string_view text) {
    testing::write_file(path_ / file, text);
    return *this;
  }
  Folder& with_details(const std::string& members) {
    return with("details.json", R"({"format":1,"app":"train_mnist",)" + members + "}");
  }
  Folder& with_summary(const std::string& members, const std::string& hash = "c0ffee") {
    return with("summary.json", fmt::format(R"({{"weights_sha256":"{}",{}}})", hash, members));
  }
  Folder& with_trace(const std::vector<std::string>& events, const std::string& remark = "") {
    return with("trace.json", fmt::format(R"({{"otherData":{{"remark":"{}"}},"traceEvents":[{}]}})",
                                          remark, fmt::join(events, ",")));
  }
  std::string html() const { return html_for({path_}); }

 private:
  testing::TempFolder parent_;
  std::filesystem::path path_;
};

std::string metrics(const char* kind, int step, const std::string& loss) {
  return fmt::format(R"({{"kind":"{}","epoch":1,"step":{},"lr":0.1,"loss":{}}})", kind, step,
                     loss) +
         "\n";
}

std::string span(int step, int rank, const char* category, int begin_ms, int end_ms,
                 const std::string& name = "") {
  return fmt::format(
      R"({{"ph":"X","cat":"{}","name":"{}","pid":{},"ts":{},"dur":{},"args":{{"step":{},"bytes":2048}}}})",
      category, name, rank, (step * 1000 + begin_ms) * 1000, (end_ms - begin_ms) * 1000, step);
}

/// From `first` to the next `last`.
std::string part_of(const std::string& html, const std::string& first, const std::string& last) {
  const size_t begin = html.find(first);
  return begin == std::string::npos ? "" : html.substr(begin, html.find(last, begin) - begin);
}

std::vector<std::string> labels_on(const Axis& axis) {
  std::vector<std::string> labels;
  for (const Axis::Tick& tick : axis.ticks()) labels.push_back(tick.label);
  return labels;
}

TEST(Axis, HasRoundTicks) {
  EXPECT_THAT(labels_on(Axis(0, 0.07).widened()), ElementsAre("0", "0.02", "0.04", "0.06", "0.08"));
  EXPECT_THAT(labels_on(Axis(0, 39'000, 1)), ElementsAre("0", "10k", "20k", "30k"));
  EXPECT_THAT(labels_on(Axis(1, 3, 1)), ElementsAre("1", "2", "3"));
  EXPECT_THAT(labels_on(Axis(6, 6, 1)), ElementsAre("5", "6", "7"));
  EXPECT_THAT(labels_on(Axis::logarithmic(0.04, 2.3).widened()),
              ElementsAre("0.01", "0.1", "1", "10"));
  EXPECT_DOUBLE_EQ(Axis::logarithmic(0.1, 10).share(1), 0.5);
}

TEST(Page, DrawsLossesToScaleWithAGapForNull) {
  const std::string html =
      Folder()
          .with("metrics.jsonl", metrics("step", 1, "4") + metrics("step", 2, "2") +
                                     metrics("step", 3, "null") + metrics("step", 5, "0"))
          .html();
  EXPECT_THAT(part_of(html, "<h3>Loss", "</figure>"),
              HasSubstr(R"(d="M0.00 0.0L25.00 95.0M100.00 190.0")"));
  EXPECT_THAT(html, AllOf(HasSubstr("unfinished"), HasSubstr("Train with <code>--trace"),
                          Not(HasSubstr("<h3>Validation accuracy"))));
}

TEST(Page, DrawsASinglePoint) {
  const std::string html = Folder().with("metrics.jsonl", metrics("epoch", 6, "0")).html();
  EXPECT_THAT(part_of(html, "<h3>Loss", "</figure>"),
              AllOf(HasSubstr(R"(<circle cx="50.00%" cy="190.0")"), Not(HasSubstr("nan"))));
}

TEST(Page, IsTheSameWithABomCrlfAndALastLineCutShort) {
  Folder run;
  const std::string line = metrics("step", 1, "2");
  const std::string clean = run.with("metrics.jsonl", line).with_summary(R"("steps":1)").html();
  run.with("summary.json",
           "\xef\xbb\xbf" + testing::read_file(run.path() / "summary.json") + "\r\n");
  run.with("metrics.jsonl",
           "\xef\xbb\xbf" + line.substr(0, line.size() - 1) + "\r\n\r\n" + line.substr(0, 20));
  EXPECT_EQ(run.html(), clean);
}

TEST(Page, HasNoHashForARunThatWentOnAfterItsSummary) {
  const auto is_finished = AllOf(HasSubstr("c0ffee"), Not(HasSubstr("unfinished")));
  const auto is_unfinished = AllOf(Not(HasSubstr("c0ffee")), HasSubstr("unfinished"));
  for (const int start_epoch : {0, 2}) {
    const int end = 10 * start_epoch + 10;
    Folder run;
    run.with_summary(fmt::format(
        R"("steps":10,"train":{{"loss":1.5}},"config":{{"start_epoch":{}}})", start_epoch));
    const std::string lines = metrics("epoch", end, "1.5");
    EXPECT_THAT(run.with("metrics.jsonl", lines).html(), is_finished);
    EXPECT_THAT(run.with("metrics.jsonl", lines + metrics("step", end + 5, "1")).html(),
                is_unfinished);
    // Resumed with other settings, and nothing logged yet.
    EXPECT_THAT(run.with("metrics.jsonl", lines).with_details(R"("config":{"epochs":9})").html(),
                is_unfinished);
  }
}

TEST(Page, ShowsTheMedianWarmStepWithItsCollectives) {
  std::vector<std::string> events;
  for (const auto& [step, length] : {std::pair(1, 90), {2, 900}, {3, 100}, {4, 80}}) {
    for (const int rank : {0, 1}) {
      events.push_back(span(step, rank, "backward", 0, 50));
      events.push_back(span(step, rank, "collective", 40, 80, "bucket 0: all_reduce()"));
      events.push_back(span(step, rank, "optimizer", 80, length));
    }
  }
  const std::string html = Folder()
                               .with_details(R"("simulated_link":"simulated link of 5 ms")")
                               .with_trace(events, "simulated link of 5 ms")
                               .html();
  EXPECT_THAT(part_of(html, R"(<svg xmlns="http://www.w3.org/2000/svg" id="timeline")",
                      "<!-- end of timeline -->"),
              AllOf(HasSubstr("Step 3 took 100 ms on 2 ranks"), HasSubstr("<style>"),
                    HasSubstr("simulated link of 5 ms"), HasSubstr(">rank 1<"),
                    HasSubstr("M0 1h500"), HasSubstr("M400 1h400"), HasSubstr(">bucket 0<")));
  EXPECT_THAT(html, HasSubstr("25% of the time in collectives"));
}

TEST(Page, GivesPredictionsBeyondTheClassesAColumn) {
  const std::string html =
      Folder()
          .with_details(R"("classes":["cat","dog"],"confusion":[[0,0,7],[0,5,2],[0,9,1],[1,0,4]])")
          .html();
  EXPECT_THAT(part_of(html, "<table class=\"matrix\"", "</table>"),
              ::testing::ContainsRegex("any other.*cat[^\n]*>7</td>[^\n]*></td>[^\n]*>3</td>"));
  EXPECT_THAT(html, HasSubstr("<tbody>\n<tr><th><bdi>dog</bdi></th><td><bdi>cat</bdi></td><td>4<"));
}

TEST(Page, GivesPrecisionAndRecallOfTheClassesThatOccur) {
  const std::string html =
      Folder()
          .with_details(
              R"("classes":["cat","dog","emu","fox"],"confusion":[[0,0,6],[0,2,2],[1,0,3],[1,1,1]],)"
              R"("confusion_of":{"weights":"best","epoch":3,"step":1200})")
          .html();
  EXPECT_THAT(html,
              AllOf(HasSubstr("cat</bdi></th><td>8</td><td>66.67%</td><td>75.00%<"),
                    HasSubstr("dog</bdi></th><td>4</td><td>100.00%</td><td>25.00%<"),
                    HasSubstr("emu</bdi></th><td>0</td><td>0.00%</td><td>–<"),
                    HasSubstr("Not listed: 1 class "), HasSubstr("<b>58.33%</b> of the samples"),
                    HasSubstr("balanced accuracy is <b>50.00%</b>"),
                    HasSubstr("best weights, from epoch 3 (step 1,200)")));
  EXPECT_THAT(Folder().with_details(R"("confusion":[[0,0,1]])").html(),
              HasSubstr("of the final weights"));
}

TEST(Page, ShowsFewThumbnailsAndOnlyThoseInBase64) {
  std::vector<std::string> mistakes = {R"({"name":"<q>","thumbnail":"AA\"><q>"})",
                                       R"({"thumbnail":")" + std::string(70'000, 'B') + "\"}"};
  mistakes.resize(30, R"({"label":1,"probability":0.875,"thumbnail":"/9j/AA=="})");
  const std::string html =
      Folder()
          .with_details(
              fmt::format(R"("classes":["cat","<q>"],"warnings":["a <q>"],"mistakes":[{}])",
                          fmt::join(mistakes, ",")))
          .html();
  EXPECT_THAT(html, AllOf(HasSubstr("base64,/9j/AA==\">"), HasSubstr("cat</bdi></b> at 87.50%"),
                          HasSubstr("first 24 of 30 mistakes"), HasSubstr("A &#60;q&#62;."),
                          Not(HasSubstr("<q")), Not(HasSubstr("BBBB"))));
}

TEST(Page, MarksRepeatedAndLeftOutSamples) {
  const std::string html =
      Folder()
          .with_details(
              R"("sharding":{"samples":3,"repeated":[1],"left_out":1,"rank_of_sample":[1,0,-1]})")
          .html();
  EXPECT_THAT(part_of(html, "\"sample 0\"", "</span>"), ::testing::EndsWith(">1"));
  EXPECT_THAT(part_of(html, "\"sample 1\"", "</span>"), HasSubstr("twice"));
  EXPECT_THAT(part_of(html, "\"sample 2\"", "</span>"), ::testing::EndsWith(">-"));
  EXPECT_THAT(html, AllOf(HasSubstr("repeats 1 sample: 1."), HasSubstr("leaves out 1 sample.")));
}

TEST(Page, KeepsNamesAsText) {
  const std::string name = R"(<q>&\"'\u0007\u202e)"
                           "\xff";
  Folder run("<q>\n\xc0\xaf");
  run.with_details(fmt::format(
      R"("app":"{0}","config":{{"arch":"{0}","{0}":"{0}"}},"command":"{0}","caveats":["{0}"],)"
      R"("classes":["{0}","{1}"],"confusion":[[0,1,1]],"simulated_link":"{0}",)"
      R"("buckets":[{{"bytes":4,"parameters":["{0}"]}}])",
      name, std::string(5000, 'w')));
  run.with_trace({span(1, 0, "collective", 0, 5, name)});
  Folder other;
  other.with_summary(R"("config":{"arch":"lenet"})", name);

  for (const std::string& html : {run.html(), other.html(), html_for({run.path(), other.path()})}) {
    EXPECT_THAT(html, HasSubstr(R"(&#60;q&#62;&#38;&#34;&#39;\x07\u202e�)"));
    for (const char* raw : {"<q", "\a", "\x80\xae", "\xff", "\xc0", "<script", "src=", "href="}) {
      EXPECT_THAT(html, Not(HasSubstr(raw)));
    }
    EXPECT_THAT(html, Not(HasSubstr(std::string(201, 'w'))));
  }
}

TEST(Page, StaysSmallForALargeRunAndSaysWhatItLeavesOut) {
  std::string lines;
  for (int step = 1; step <= 4000; ++step) lines += metrics("step", step, "1");
  std::vector<std::string> cells;
  std::vector<std::string> events;
  for (int i = 0; i < 2000; ++i) {
    cells.push_back(fmt::format("[{},{},{}]", i, (i + 1) % 2000, i == 1234 ? 50 : 1));
    events.push_back(span(1, i % 40, "forward", i / 40, i / 40 + 1));
  }
  const std::vector<std::string> buckets(500, R"({"bytes":4,"parameters":["weight"]})");
  const std::string html =
      Folder()
          .with("metrics.jsonl", lines)
          .with_trace(events)
          .with_details(fmt::format(R"("confusion":[{}],"buckets":[{}])", fmt::join(cells, ","),
                                    fmt::join(buckets, ",")))
          .html();
  EXPECT_LT(html.size(), 250'000);
  EXPECT_THAT(html, AllOf(HasSubstr("mean of up to 10 values"), HasSubstr("first 32 of 40 ranks"),
                          HasSubstr("first 200 of 500 buckets"), HasSubstr("Of 2,000 classes")));
  EXPECT_THAT(part_of(html, "<table class=\"matrix\"", "</table>"), HasSubstr("class 1234"));
}

/// Gives `run` one epoch, with these scores on 8 samples besides the loss.
Folder& validated(Folder& run, const std::string& task, const std::string& scores) {
  const std::string validation = R"("validation":{"samples":8,"loss":0.5)" + scores + "}";
  return run.with_details(task)
      .with_summary(R"("steps":3,"train":{"loss":1,"images_per_second":90},)" + validation)
      .with("metrics.jsonl",
            R"({"kind":"epoch","epoch":1,"step":3,"loss":1,"images_per_second":90,)" + validation +
                "}\n");
}

const std::string loss_alone = R"("sample_noun":"sentences","metrics":[])";
const std::string two_metrics =
    R"("sample_noun":"sentences","metrics":[{"name":"exact","label":"exact match","kind":"accuracy"},)"
    R"({"name":"mae","label":"mae","kind":"mean"}])";
const std::string top_scores = R"(,"correct_top1":2,"correct_top5":6)";

TEST(Page, HasNoAccuracyForARunThatValidatesByLossAlone) {
  Folder run;
  validated(run, loss_alone, "");
  for (const std::string& html : {run.html(), html_for({run.path(), run.path()})}) {
    EXPECT_THAT(html, AllOf(HasSubstr("Validation loss"), HasSubstr("<h3>Sentences per second")));
    for (const char* word : {"ccuracy", "op-1", "op-5", "Images", "confuses"}) {
      EXPECT_THAT(html, Not(HasSubstr(word)));
    }
  }
}

TEST(Page, GivesEachMetricAFigureAndAChart) {
  Folder run;
  EXPECT_THAT(validated(run, two_metrics, R"(,"correct_exact":2,"mae":1.25)").html(),
              AllOf(HasSubstr("<div>Exact match accuracy<b>25.00%</b><small>2 of 8<"),
                    HasSubstr("<div>Validation mae<b>1.250</b>"),
                    HasSubstr("<h3>Exact match accuracy"), HasSubstr("<h3>Validation mae")));
  EXPECT_THAT(
      validated(run, two_metrics, R"(,"correct_exact":2,"mae":null)").html(),
      AllOf(HasSubstr("<div>Validation mae<b>–</b>"), Not(HasSubstr("<h3>Validation mae"))));
}

TEST(Page, TakesARunThatListsNoMetricsForAClassifierOfImages) {
  Folder run;
  const std::string html = validated(run, R"("world_size":0)", top_scores).html();
  EXPECT_THAT(html,
              AllOf(HasSubstr("<div>Top-1 accuracy<b>25.00%"), HasSubstr("<small>top-5 75.00%"),
                    Not(HasSubstr("Top-5 accuracy")), HasSubstr("<div>Images per second")));
  const std::string listed =
      R"("sample_noun":"images","metrics":[{"name":"top1","label":"top-1","kind":"accuracy"},)"
      R"({"name":"top5","label":"top-5","kind":"accuracy"}])";
  EXPECT_EQ(validated(run, listed, top_scores).html(), html);
  EXPECT_THAT(validated(run, listed + R"(,"classes":["a","b"])", top_scores).html(),
              Not(HasSubstr("op-5")));
}

TEST(Page, KeepsTheWordsOfATaskAsText) {
  Folder run;
  validated(run,
            R"("sample_noun":"<q>","metrics":[{"name":"<q>","kind":"mean"},)"
            R"({"name":"hit","label":"\"><q>{}","kind":"accuracy"}])",
            R"(,"<q>":1,"correct_hit":1)");
  for (const std::string& html : {run.html(), html_for({run.path(), run.path()})}) {
    EXPECT_THAT(html, AllOf(Not(HasSubstr("<q")), HasSubstr("<h3>Validation &#60;q&#62;"),
                            HasSubstr("<h3>&#34;&#62;&#60;q&#62;{} accuracy"),
                            HasSubstr("<h3>&#60;q&#62; per second")));
  }
}

TEST(Comparison, HasARowAndAChartForEachMetricOfAnyRun) {
  Folder task;
  Folder classifier;
  validated(task, two_metrics, R"(,"correct_exact":4,"mae":1.25)");
  validated(classifier, R"("world_size":0)", top_scores);
  const std::string html = html_for({task.path(), classifier.path()});
  EXPECT_THAT(html, AllOf(HasSubstr("<th>Exact match accuracy</th><td>50.00%</td><td>–</td>"),
                          HasSubstr("<th>Validation mae</th><td>1.250</td><td>–</td>"),
                          HasSubstr("<th>Top-1 accuracy</th><td>–</td><td>25.00%</td>"),
                          HasSubstr("<th>Samples per second</th><td>90.00</td>"),
                          HasSubstr("<h3>Validation mae"), HasSubstr("<h3>Validation accuracy")));
}

TEST(Page, NamesTheFileAtFault) {
  EXPECT_REFUSED(Folder().with_details(R"("metrics":[{"name":"a","kind":"sum"}])").html(),
                 "details.json is damaged", "kind");
  EXPECT_REFUSED(Folder().with("summary.json", "{").html(), "summary.json is damaged");
  EXPECT_REFUSED(Folder().with("summary.json", "[]").html(), "summary.json", "an object");
  EXPECT_REFUSED(Folder().with_summary(R"("format":2)").html(), "summary.json has format 2");
  EXPECT_REFUSED(Folder().with_summary(R"("steps":-1)").html(), "summary.json", "whole number");
  EXPECT_REFUSED(Folder().with_details(R"("confusion":[[1]])").html(), "details.json is damaged");
  EXPECT_REFUSED(Folder().with_summary(R"("steps":1)").with("trace.json", "").html(), "trace.json");
  EXPECT_REFUSED(Folder().with("metrics.jsonl", "{}\n{\n{}\n").html(), "metrics.jsonl", "line 2");
}

TEST(Comparison, ListsWhatDiffersAndWhichWeightsAreEqual) {
  Folder a;
  Folder b;
  Folder c;
  a.with_summary(R"("config":{"lr":0.1,"seed":1})");
  b.with_summary(R"("config":{"lr":0.1,"seed":2})", "decade");
  c.with_summary(R"("config":{"lr":0.1,"seed":1})");
  const std::string html = html_for({a.path(), b.path()});
  EXPECT_THAT(html, HasSubstr("The weights differ"));
  EXPECT_THAT(part_of(html, "What differs", "</section>"),
              AllOf(HasSubstr(">seed<"), Not(HasSubstr(">lr<"))));
  EXPECT_THAT(html_for({a.path(), c.path()}), HasSubstr("The weights are the same"));
  EXPECT_THAT(part_of(html_for({a.path(), b.path(), c.path()}), "Some have the same", "</p>"),
              AllOf(HasSubstr(">A<"), Not(HasSubstr(">B<")), HasSubstr(">C<")));
}

TEST(Comparison, DrawsTimelinesOnOneScale) {
  Folder slow;
  Folder fast;
  slow.with_summary(R"("steps":1)").with_trace({span(1, 0, "forward", 0, 200)});
  fast.with_summary(R"("steps":1)").with_trace({span(1, 0, "forward", 0, 50)});
  const std::string html = html_for({slow.path(), fast.path()});
  EXPECT_THAT(part_of(html, "id=\"timeline\"", "<!--"), HasSubstr("M0 1h1000"));
  EXPECT_THAT(part_of(html, "id=\"timeline-2\"", "<!--"), HasSubstr("M0 1h250"));
}

}  // namespace
}  // namespace lockstep::train::report
