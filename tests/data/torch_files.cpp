#include "data/torch_files.h"

#include <archive.h>
#include <archive_entry.h>

#include "support/temp_folder.h"

namespace lockstep::testing {
namespace py {
namespace {

std::string set_items(const NamedFiles& items) {
  std::string out = "(";
  for (const auto& [key, value] : items) out += text(key) + value;
  return out + "u";
}

std::string sizes(const Shape& shape) {
  Values items;
  for (const int64_t size : shape) items.push_back(integer(size));
  return tuple(items);
}

}  // namespace

std::string integer(int64_t value) {
  if (value >= 0 && value < 256) return {'K', static_cast<char>(value)};
  return "\x8a\x08" + bytes_of<int64_t>({value});
}

std::string text(const std::string& value) {
  return "X" + bytes_of<uint32_t>({static_cast<uint32_t>(value.size())}) + value;
}

std::string tuple(const Values& items) {
  std::string out = "(";
  for (const std::string& item : items) out += item;
  return out + "t";
}

std::string dict(const NamedFiles& items) {
  return "}" + set_items(items);
}

std::string ordered_dict(const NamedFiles& items) {
  return call("collections", "OrderedDict", {}) + set_items(items) +
         dict({{"_metadata", dict({{"version", integer(1)}})}}) + "b";
}

std::string global(const std::string& module, const std::string& name) {
  return "c" + module + "\n" + name + "\n";
}

std::string call(const std::string& module, const std::string& name, const Values& arguments) {
  return global(module, name) + tuple(arguments) + "R";
}

std::string object(const std::string& module, const std::string& name, const std::string& state) {
  return global(module, name) + ")\x81" + state + "b";
}

std::string storage(const std::string& type, const std::string& key, int64_t count,
                    const std::string& part) {
  return tuple({text("storage"), global("torch", type), text(key), text("cuda:0"), integer(count),
                part}) +
         "Q";
}

std::string tensor(const std::string& storage, const Shape& shape, const Strides& strides,
                   int64_t offset) {
  return call("torch._utils", "_rebuild_tensor_v2",
              {storage, integer(offset), sizes(shape), sizes(strides), "\x89", none});
}

}  // namespace py

std::string zip(const NamedFiles& files, const std::string& options) {
  const TempFolder folder;
  archive* writer = archive_write_new();
  archive_write_set_format_zip(writer);
  archive_write_set_options(writer, options.c_str());
  archive_write_open_filename(writer, (folder / "files.zip").c_str());
  for (const auto& [name, bytes] : files) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(bytes));
    archive_write_header(writer, entry);
    archive_write_data(writer, bytes.data(), bytes.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return read_file(folder / "files.zip");
}

NamedFiles torch_records(const std::string& value, const TorchStorages& storages) {
  NamedFiles files = {{"archive/data.pkl", "\x80\x02" + value + "."}};
  for (const auto& storage : storages)
    files.emplace_back("archive/data/" + storage.key, storage.bytes);
  return files;
}

std::string torch_stream(const std::string& value, const TorchStorages& storages) {
  py::Values keys;
  std::string data;
  for (const auto& storage : storages) {
    keys.push_back(py::text(storage.key));
    data += bytes_of<int64_t>({storage.count}) + storage.bytes;
  }
  std::string file;
  for (const std::string& pickle : py::Values{"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19",
                                              py::integer(1001), "}", value, py::tuple(keys)})
    file += "\x80\x02" + pickle + ".";
  return file + data;
}

std::string pickle_state_dict(const StateDict& tensors, TorchStorages& storages) {
  NamedFiles items;
  for (const auto& [name, tensor] : tensors) {
    const std::string key = std::to_string(storages.size());
    storages.push_back({key, tensor.numel(), bytes_of(tensor.to_vector())});
    items.emplace_back(name, py::tensor(py::storage("FloatStorage", key, tensor.numel()),
                                        tensor.shape(), Tensor::empty(tensor.shape()).strides()));
  }
  return py::ordered_dict(items);
}

std::string_view saved_by_pytorch() {
  using namespace std::string_view_literals;
  return "\200\004\225\015\000\000\000\000\000\000\000\212\012l\374\234F\371 "
         "j\250P\031.\200\004\225"
         "\004\000\000\000\000\000\000\000M\351\003.\200\004\225X\000\000\000\000\000\000\000}\224"
         "(\214\020protocol_version\224M\351\003\214\015little_endian\224\210\214\012type_sizes\224"
         "}\224(\214\005short\224K\002\214\003int\224K\004\214\004long\224K\004uu.\200\004\225\202"
         "\001\000\000\000\000\000\000}\224(\214\012state_dict\224\214\013collections\224\214\013"
         "OrderedDict\224\223\224)R\224(\214\001t\224\214\014torch._utils\224\214\022_rebuild_par"
         "ameter\224\223\224h\007\214\022_rebuild_tensor_v2\224\223\224(("
         "\214\007storage\224\214\005"
         "torch\224\214\014FloatStorage\224\223\224\214\01694163548818560\224\214\003cpu\224K\006"
         "Nt\224QK\000K\003K\002\206\224K\001K\003\206\224\211h\004)R\224t\224R\224\210h\004)R\224"
         "\207\224R\224\214\001h\224h\013((h\014h\015\214\017BFloat16Storage\224\223\224\214\0169"
         "4163548820288\224h\021K\002Nt\224QK\000K\002\205\224K\001\205\224\211h\004)"
         "R\224t\224R\224"
         "u}\224\214\011_metadata\224}\224\214\000\224}\224\214\007version\224K\001sssb\214\004ar"
         "gs\224\214\010argparse\224\214\011Namespace\224\223\224)\201\224}\224\214\004tags\224\217"
         "\224(K\001\220sbu.\200\004\225'\000\000\000\000\000\000\000]\224(\214\01694163548818560"
         "\224\214\01694163548820288\224e.\006\000\000\000\000\000\000\000\000\000\000\000\000\000"
         "\200\077\000\000\000@\000\000@@\000\000\200@\000\000\240@\002\000\000\000\000\000\000\000"
         "\300\077\000\300"sv;
}

}  // namespace lockstep::testing
