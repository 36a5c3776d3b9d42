set(torch_files formats/torch_checkpoint.cpp formats/torch_file.cpp formats/torch_tensor.cpp
                formats/zip.cpp)

lockstep_add_module(
  data
  USES tensor
  SOURCES batch.cpp
          dataset.cpp
          sampler.cpp
          download/download.cpp
          download/fetch.cpp
          download/file_lock.cpp
          download/hub.cpp
          download/partial_file.cpp
          download/transfer.cpp
          formats/archive.cpp
          formats/cifar_batch.cpp
          formats/idx.cpp
          formats/input.cpp
          formats/numpy.cpp
          formats/pickle.cpp
          formats/records.cpp
          ${torch_files}
          loader/collate.cpp
          loader/cutouts.cpp
          loader/loader.cpp
          loader/normalize.cpp
          loader/prefetcher.cpp
          loader/resident_pictures.cpp
          loader/sample_reader.cpp
          pictures/bmp.cpp
          pictures/exif.cpp
          pictures/gif.cpp
          pictures/gif_codes.cpp
          pictures/jpeg.cpp
          pictures/picture_file.cpp
          pictures/pixels.cpp
          pictures/png.cpp
          pictures/pnm.cpp
          pictures/tiff.cpp
          pictures/tiff_stream.cpp
          pictures/webp.cpp
          sets/catalog.cpp
          sets/cifar.cpp
          sets/folder_walk.cpp
          sets/image_folder.cpp
          sets/mnist.cpp
          sets/near_misses.cpp
          sets/picture_folders.cpp
          sets/search.cpp
          transforms/batch_augmentation.cpp
          transforms/blend.cpp
          transforms/resample.cpp
          transforms/scaling.cpp
          transforms/transforms.cpp
          transforms/trivial_augment.cpp
  LIBRARIES CURL::libcurl LibArchive::LibArchive Threads::Threads ZLIB::ZLIB JPEG::JPEG PNG::PNG
            TIFF::TIFF lockstep::vendor_webpdemux lockstep::vendor_webp
            $<BUILD_INTERFACE:lockstep_stb>)

# These run once.
list(TRANSFORM torch_files PREPEND src/)
set_property(SOURCE ${torch_files} src/sets/near_misses.cpp PROPERTY COMPILE_OPTIONS -Os)
