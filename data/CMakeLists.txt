lockstep_add_module(
  data
  USES tensor
  HEADERS batch.h cifar.h dataset.h download.h loader.h mnist.h sampler.h transforms.h
  SOURCES dataset.cpp
          sampler.cpp
          transforms.cpp
          download/download.cpp
          download/fetch.cpp
          download/file_lock.cpp
          formats/archive.cpp
          formats/cifar_batch.cpp
          formats/idx.cpp
          formats/input.cpp
          formats/numpy.cpp
          formats/pickle.cpp
          formats/records.cpp
          loader/collate.cpp
          loader/loader.cpp
          loader/normalize.cpp
          loader/prefetcher.cpp
          sets/catalog.cpp
          sets/cifar.cpp
          sets/mnist.cpp
          sets/search.cpp
  LIBRARIES CURL::libcurl LibArchive::LibArchive Threads::Threads ZLIB::ZLIB)
