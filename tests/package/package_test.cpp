#include <algorithm>
#include <cctype>
#include <csignal>
#include <sstream>

#include <gmock/gmock.h>

#include "lockstep/tensor/safetensors.h"
#include "lockstep/tensor/version.h"

#include "apps/job.h"
#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

/// The standard output of a command that must succeed.
std::string output_of(const std::vector<std::string>& argv) {
  const Finished result = Subprocess(argv).wait(std::chrono::seconds(280));
  if (result.status != 0)
    throw std::runtime_error(argv[0] + " failed:\n" + result.out + result.err);
  return result.out;
}

/// The word that follows each `key` in `text`.
std::vector<std::string> values_after(const std::string& key, const std::string& text) {
  std::vector<std::string> values;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (word == key && words >> word) values.push_back(word);
  }
  return values;
}

/// An installation that has been moved, to a path with a space in it, far from the checkout.
class Installation {
 public:
  Installation() {
    output_of({CMAKE_PROGRAM, "--install", BUILD_DIR, "--prefix", folder_ / "first"});
    fs::rename(folder_ / "first", prefix());
  }

  fs::path prefix() const { return folder_ / "moved prefix"; }

  /// Builds a copy of examples/NAME against it, and returns the program.
  fs::path build_example(const std::string& name) const {
    const fs::path source = folder_ / name;
    const fs::path build = source / "build";
    fs::copy(fs::path(SOURCE_DIR) / "examples" / name, source);  // Without its subfolders.
    output_of({CMAKE_PROGRAM, "-S", source, "-B", build, "-G", CMAKE_GENERATOR,
               std::string("-DCMAKE_CXX_COMPILER=") + COMPILER,
               "-DCMAKE_PREFIX_PATH=" + prefix().string()});
    output_of({CMAKE_PROGRAM, "--build", build});
    return build / name;
  }

  /// Runs that on two ranks.
  std::string run_example(const std::string& name, std::vector<std::string> arguments = {}) const {
    arguments.insert(arguments.begin(),
                     {prefix() / "bin/lockstep", "launch", "-n", "2", "--", build_example(name)});
    return output_of(arguments);
  }

 private:
  TempFolder folder_;
};

/// Runs cpack, and returns the package that it made in `folder`.
fs::path pack(const std::string& generator, const TempFolder& folder) {
  output_of({CPACK_PROGRAM, "--config", fs::path(BUILD_DIR) / "CPackConfig.cmake", "-G", generator,
             "-B", folder.path()});
  for (const auto& entry : fs::directory_iterator(folder.path())) {
    if (entry.is_regular_file()) return entry;
  }
  throw std::runtime_error("cpack made no package");
}

void expect_whole_product(const fs::path& prefix) {
  EXPECT_EQ(output_of({prefix / "bin/lockstep", "--version"}), "lockstep " + version() + "\n");
  for (const char* trainer : {"train_mnist", "train_cifar", "train_imagenet"}) {
    EXPECT_THAT(output_of({prefix / "bin" / trainer, "--help"}), HasSubstr("--epochs"));
  }
  EXPECT_TRUE(fs::exists(prefix / "include/lockstep/dist/ddp.h"));
  EXPECT_FALSE(fs::exists(prefix / "include/lockstep/internal"));

  int package_files = 0;
  for (const auto& entry : fs::recursive_directory_iterator(prefix)) {
    if (entry.path().extension() != ".cmake") continue;
    ++package_files;
    EXPECT_THAT(read_file(entry), Not(HasSubstr("\"" SOURCE_DIR "/"))) << entry;
  }
  EXPECT_GT(package_files, 0);
}

TEST(Installed, AModuleOfOnesOwnLearnsOnTwoRanks) {
  const std::string output = Installation().run_example("custom_model");
  const std::vector<std::string> losses = values_after("loss", output);
  ASSERT_GE(losses.size(), 2U) << output;
  EXPECT_LT(std::stod(losses.back()), std::stod(losses.front()) / 3) << output;
  const std::vector<std::string> checksums = values_after("weights", output);
  ASSERT_EQ(checksums.size(), 2U) << output;
  EXPECT_EQ(checksums[0], checksums[1]);
}

TEST(Installed, TheResnetLoopRunsWithTheTargetsOfTwoModules) {
  const TempFolder data;
  std::string record(1, '\3');
  for (int i = 0; i < 3 * 32 * 32; ++i) record += static_cast<char>(i * 7);
  for (const char* batch : {"1", "2", "3", "4", "5"}) {
    write_file(data / (std::string("data_batch_") + batch + ".bin"), record);
  }
  Installation().run_example("train_resnet", {data.path(), data / "model"});
  const StateDict model = load_safetensors(data / "model").tensors;
  EXPECT_EQ(model.at("bn1.num_batches_tracked").item<int64_t>(), 10);
}

TEST(Installed, TheAutoencoderStopsOnThreeRanksAndEndsOnTwoWithTheBitsOfOne) {
  const Installation installation;
  const std::string program = installation.build_example("autoencoder");
  EXPECT_LE(std::ranges::count(read_file(SOURCE_DIR "/examples/autoencoder/main.cpp"), '\n'), 80);

  Workspace workspace(600);
  const std::string flags = "--virtual-ranks 3 -b 2 --epochs 2 -p 1 ";
  Job job(workspace, std::vector(3, flags + "--simulated-latency-ms 5"), program);
  job.wait_until_training(3);
  job[1].signal(SIGTERM);
  job.expect_all_to_end(128 + SIGTERM, HasSubstr("stopped after step"));

  const Results resumed =
      workspace.train(2, flags + "--resume " + (workspace / "run").string(), program);
  const Results unbroken = workspace.train(1, flags, program);
  EXPECT_EQ(resumed.outcome(), unbroken.outcome());
  EXPECT_LT(unbroken.summary()["validation"]["loss"],
            unbroken.lines_of("metrics.jsonl")[0]["loss"].get<double>() / 2);
}

/// What char_gpt wrote at the end of a run.
std::string sample_in(const std::string& output) {
  return output.substr(output.find("A sample of the model's text"));
}

void expect_gpt_to_refuse_bad_texts(const std::string& program) {
  const TempFolder folder;
  write_file(folder / "empty", "");
  write_file(folder / "tiny", std::string(649, 'a'));
  write_file(folder / "huge", "");
  fs::resize_file(folder / "huge", (1 << 30) + 1);  // A hole, which takes no room.
  for (const auto& [name, cause] : {std::pair("empty", "has 0 bytes"),
                                    {"tiny", "has 649 bytes, but --context 64 needs 650"},
                                    {"huge", "larger than 1 GiB"},
                                    {"missing", "No such file"},
                                    {".", "Is a directory"}}) {
    const Finished refused = run({program, folder / name, "--save-dir", folder / "refused"});
    EXPECT_EQ(refused.status, 2) << name;
    EXPECT_THAT(refused.last_error_line(), HasSubstr(cause));
  }
}

TEST(Installed, TheGptLearnsATextResumesOnTwoRanksAndPrintsASafeSample) {
  const Installation installation;
  const std::string program = installation.build_example("char_gpt");
  expect_gpt_to_refuse_bad_texts(program);

  std::string text;
  for (int i = 0; i < 100; ++i) text += "Gr\xc3\xbc\xc3\x9f dich, \x1b\xc2\x9b\xff world\n";
  Workspace workspace;
  fs::remove_all(workspace / "data");
  write_file(workspace / "data", text);
  const std::string flags = "--width 32 --context 8 --lr 0.01 -b 8 --virtual-ranks 2 ";
  const Results half = workspace.train(1, flags + "--max-steps 1", program);
  const Results resumed = workspace.train(2, flags + "--resume " + half.checkpoint(), program);
  const Results whole = workspace.train(1, flags, program);
  EXPECT_EQ(resumed.outcome(), whole.outcome());
  EXPECT_LT(whole.summary()["validation"]["loss"], 0.3);
  for (const Results* results : {&resumed, &whole}) {
    EXPECT_THAT(sample_in(results->out),
                HasSubstr("Gr\u00fc\u00df dich, \\x1b\\x9b\ufffd world\n"));
  }

  // After one step, the model writes any byte.
  const std::string noise = sample_in(half.out);
  EXPECT_NO_THROW(nlohmann::json(noise).dump()) << "it is not UTF-8";
  EXPECT_TRUE(std::ranges::none_of(noise, [](unsigned char byte) {
    return std::iscntrl(byte) != 0 && byte != '\n' && byte != '\t';
  }));
}

TEST(Installed, TheTutorialsProgramLearnsAndResumesOnTwoRanks) {
  const Installation installation;
  const std::string program = installation.build_example("wave");
  Workspace workspace;
  const Results two = workspace.train(2, "", program);
  EXPECT_LT(two.summary()["validation"]["mae"], 0.1);
  const Results one = workspace.train(1, "--virtual-ranks 2 --max-steps 100", program);
  EXPECT_EQ(workspace.train(2, "--resume " + one.checkpoint(), program).model(), two.model());
}

TEST(Cpack, TheArchiveHoldsTheWholeProduct) {
  const TempFolder folder;
  const TempFolder prefix;
  output_of({"tar", "-xf", pack("TGZ", folder), "-C", prefix.path(), "--strip-components=1"});
  expect_whole_product(prefix.path());
}

TEST(Cpack, TheDebianPackageHoldsItTooAndNamesItsDependencies) {
#if FROM_CONDA
  GTEST_SKIP() << "a Debian package needs Debian's libraries";
#endif
  if (run({"sh", "-c", "command -v dpkg-shlibdeps && command -v file"}).status != 0) {
    GTEST_SKIP() << "a Debian package needs dpkg-shlibdeps and file";
  }
  const TempFolder folder;
  const fs::path package = pack("DEB", folder);
  const std::string depends = output_of({"dpkg-deb", "--field", package, "Depends"});
  EXPECT_THAT(depends, HasSubstr("libc6"));
  EXPECT_EQ(depends.find("libgloo-dev") == std::string::npos, OWN_GLOO == 1) << depends;
  output_of({"dpkg-deb", "--extract", package, folder / "root"});
  expect_whole_product(folder / "root/usr");
}

}  // namespace
}  // namespace lockstep::testing
