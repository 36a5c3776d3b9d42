#include <cmath>
#include <sstream>

#include <gmock/gmock.h>

#include "lockstep/tensor/safetensors.h"

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

std::vector<std::string> lines_in(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// A bar of ink, whose place `shift` varies, on a plain ground.
std::string stroke(int ink, int ground, int shift = 0) {
  constexpr int side = 56;
  std::string bytes = "P5 56 56 255\n";
  for (int at = 0; at < side * side; ++at) {
    const bool is_ink = std::abs(at % side - 14 - shift % 28) < 4 && std::abs(at / side - 28) < 16;
    bytes += static_cast<char>(is_ink ? ink : ground);
  }
  return bytes;
}

class Predict : public ::testing::Test {
 protected:
  Finished predict(Arguments arguments) const {
    arguments.insert(arguments.begin(), {workspace.command("", "lockstep").front(), "predict"});
    return run(arguments);
  }

  std::string refusal(const Arguments& arguments) const {
    const Finished finished = predict(arguments);
    EXPECT_EQ(finished.status, 2);
    return finished.last_error_line();
  }

  std::string draw(const std::string& name, const std::string& bytes = stroke(255, 0)) const {
    write_file(folder / name, bytes);
    return folder / name;
  }

  Workspace workspace{8, 2};
  const fs::path folder = workspace / "mine";
  const std::string digits = workspace.train(1, "--max-steps 0").folder;
  const std::string table = workspace / "table.csv";
};

TEST_F(Predict, ListsAFolderInOrderAndSaysWhatItLeftOut) {
  const std::vector<std::string> files = {draw("a.PGM"), draw("b/deep/c.pgm"), draw("d.pgm")};
  for (const char* other : {"1.HEIC", "b/2.HEIC", ".hidden.pgm"}) draw(other);
  const Finished finished = predict({digits, folder});
  EXPECT_EQ(finished.status, 0);
  const std::vector<std::string> lines = lines_in(finished.out);
  ASSERT_THAT(lines, SizeIs(4));
  for (size_t i = 0; i < files.size(); ++i) EXPECT_THAT(lines[i], EndsWith("  " + files[i]));
  EXPECT_THAT(lines.back(), StartsWith("3 pictures: 3 as "));
  EXPECT_THAT(finished.err, AllOf(StartsWith("lockstep: warning: "), HasSubstr("2 .HEIC")));
  EXPECT_EQ(std::ranges::count(predict({digits, folder, "--top", "2"}).out, '%'), 6);

  write_file(workspace / "phone/1.HEIC", "");
  EXPECT_THAT(refusal({digits, files[0], workspace / "phone"}),
              AllOf(HasSubstr("no pictures in"), HasSubstr("1 .HEIC")));
}

TEST_F(Predict, GivesAPictureTheSameBitsAloneAndAmongMany) {
  for (int i = 100; i < 170; ++i) draw(std::to_string(i) + ".pgm", stroke(i, 0, i));
  draw("101.pgm", "<html>");
  const Finished all = predict({digits, folder, "--json"});
  EXPECT_EQ(all.status, 2);
  EXPECT_THAT(all.last_error_line(), HasSubstr("101.pgm"));
  const std::vector<std::string> lines = lines_in(all.out);
  ASSERT_THAT(lines, SizeIs(69));
  EXPECT_EQ(predict({digits, folder / "102.pgm", "--json"}).out, lines[1] + "\n");
  EXPECT_EQ(predict({digits, folder / "169.pgm", "--json"}).out, lines.back() + "\n");
}

TEST_F(Predict, WritesATableInWhichNamesAreText) {
  draw("a,\"b\".pgm");
  std::string names;
  for (int label = 0; label < 10; ++label) names += "=SUM(" + std::to_string(label) + ")\n";
  write_file(workspace / "names.txt", names);
  const Finished finished = predict({digits, folder, "--csv", table, "--top", "2", "--json",
                                     "--classes", workspace / "names.txt"});
  const nlohmann::json best = nlohmann::json::parse(finished.out)["top"][0];
  const std::vector<std::string> rows = lines_in(read_file(table));
  ASSERT_THAT(rows, SizeIs(2));
  EXPECT_EQ(rows[0], "path,class,label,probability,class_2,label_2,probability_2");
  const std::string start = '"' + folder.string() + R"(/a,""b"".pgm",')" +
                            best["class"].get<std::string>() + "," + best["label"].dump() + ",";
  ASSERT_THAT(rows[1], StartsWith(start));
  EXPECT_EQ(std::stof(rows[1].substr(start.size())), best["probability"].get<float>());

  EXPECT_THAT(predict({digits, folder, "--csv", table}).out, StartsWith("1 picture: "));
  EXPECT_THAT(read_file(table), HasSubstr(",probability_5\n"));
}

TEST_F(Predict, ReplacesNothingButATableAndThatOnlyWithRows) {
  const std::string picture = draw("a.pgm");
  fs::create_symlink(picture, workspace / "link.csv");
  EXPECT_THAT(refusal({digits, folder, "--csv", workspace / "link.csv"}),
              HasSubstr("one of the inputs"));
  EXPECT_EQ(read_file(picture), stroke(255, 0));
  EXPECT_THAT(refusal({digits, folder, "--csv", digits + "/model.safetensors"}),
              HasSubstr("a run's files"));
  write_file(table, "path,label\n");
  EXPECT_THAT(refusal({digits, folder, "--csv", table}), HasSubstr("not a table from"));

  fs::remove(table);
  ASSERT_EQ(predict({digits, folder, "--csv", table}).status, 0);
  const std::string earlier = read_file(table);
  EXPECT_THAT(refusal({digits, "missing.png", "--csv", table}), HasSubstr("missing.png"));
  EXPECT_EQ(read_file(table), earlier);
}

TEST_F(Predict, WarnsOfTheWrongGroundAndInvertsExactly) {
  const std::string picture = draw("7.pgm");
  const Finished right = predict({digits, picture, "--json"});
  EXPECT_EQ(right.err, "");
  EXPECT_THAT(predict({digits, picture, "--invert"}).err, HasSubstr("leave out --invert"));

  draw("7.pgm", stroke(0, 255));
  EXPECT_THAT(predict({digits, picture}).err,
              AllOf(HasSubstr("warning: " + picture), HasSubstr("add --invert")));
  const Finished inverted = predict({digits, picture, "--json", "--invert"});
  EXPECT_EQ(inverted.err, "");
  EXPECT_EQ(inverted.out, right.out);

  EXPECT_THAT(predict({digits, draw("dim.pgm", stroke(30, 110))}).err, HasSubstr("add --invert"));
}

TEST_F(Predict, NamesAFewBlankPicturesAndCountsTheRest) {
  for (int i = 0; i < 30; ++i) draw(std::to_string(i) + ".pgm", stroke(8 * i, 8 * i));
  const Finished finished = predict({digits, folder});
  EXPECT_EQ(finished.status, 0);
  const std::vector<std::string> lines = lines_in(finished.err);
  ASSERT_THAT(lines, SizeIs(6));
  EXPECT_THAT(lines.front(), AllOf(HasSubstr("warning"), HasSubstr("/0.pgm reads as blank")));
  EXPECT_THAT(lines.back(), HasSubstr("30 pictures read as blank"));
}

TEST_F(Predict, RefusesASizeThatTheNetworkCannotTake) {
  const std::string picture = draw("7.pgm");
  EXPECT_EQ(predict({digits, picture, "--image-size", "28"}).status, 0);
  EXPECT_THAT(refusal({digits, picture, "--image-size", "64"}), HasSubstr("made for 28 pixels"));
  EXPECT_THAT(refusal({digits, picture, "--image-size", "9999"}), HasSubstr("above 256"));
  const std::string resnet = workspace.train(1, "-a resnet20 --max-steps 0").folder;
  const Finished smaller = predict({resnet, picture, "--json", "--image-size", "16"});
  EXPECT_EQ(smaller.status, 0);
  EXPECT_NE(smaller.out, predict({resnet, picture, "--json"}).out);
}

TEST_F(Predict, PointsToBestWeightsThatAreNotTheLast) {
  const std::string picture = draw("7.pgm");
  const Results trained = workspace.train(1, "--epochs 1");
  EXPECT_EQ(predict({trained.folder, picture}).err, "");
  write_file(trained.folder / "best.safetensors", read_file(digits + "/model.safetensors"));
  EXPECT_THAT(predict({trained.folder, picture}).err, HasSubstr("best.safetensors"));
  EXPECT_EQ(predict({trained.folder / "model.safetensors", picture}).err, "");
}

TEST_F(Predict, ReadsPhotosAsValidationDoesAndSaysAtWhatSizeIfItMustGuess) {
  for (int i = 0; i < 4; ++i) {
    const std::string name = std::to_string(i / 2) + "/" + std::to_string(i) + ".pgm";
    for (const char* split : {"data/train/", "data/val/"})
      write_file(workspace / (split + name), stroke(20 * i, 200, 5 * i));
  }
  const std::string weights =
      workspace.train(1, "--image-size 16 -b 2 --max-steps 0 --no-validate", "train_imagenet")
          .folder /
      "model.safetensors";
  const auto expected = workspace.train(1, "-e --init-from " + weights, "train_imagenet")
                            .lines_of("predictions.jsonl");
  const std::string photos = workspace / "data/val";
  const Finished own = predict({weights, photos, "--json"});
  EXPECT_EQ(own.err, "");
  const std::vector<std::string> lines = lines_in(own.out);
  ASSERT_THAT(lines, SizeIs(expected.size()));
  for (size_t i = 0; i < lines.size(); ++i) {
    const nlohmann::json top = nlohmann::json::parse(lines[i])["top"];
    const double truth = top[top[0]["label"] == expected[i]["label"] ? 0 : 1]["probability"];
    EXPECT_NEAR(-std::log(truth), expected[i]["loss"].get<double>(), 1e-6);
  }

  const std::string bare = workspace / "bare.safetensors";
  write_file(bare, encode_safetensors({load_safetensors(weights).tensors}));
  EXPECT_THAT(predict({bare, photos + "/0/0.pgm"}).err,
              AllOf(HasSubstr("224 pixels"), HasSubstr("--image-size"), Not(HasSubstr("warning"))));
  const Finished told = predict({bare, photos, "--json", "--image-size", "16"});
  EXPECT_EQ(told.out, own.out);
  EXPECT_EQ(told.err, "");
  EXPECT_THAT(refusal({bare, photos, "--image-size", "4"}), HasSubstr("takes sizes from 8"));
}

}  // namespace
}  // namespace lockstep::testing
