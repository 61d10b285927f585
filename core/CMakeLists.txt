find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
find_package(BZip2 REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
pkg_check_modules(CoreLibraries REQUIRED IMPORTED_TARGET libcurl libdeflate libisal libzstd libxxhash libhwy)
pkg_check_modules(Decompressors REQUIRED liblz4 liblzf liblzma snappy)
# By their headers, since the names of their CMake targets differ between releases.
find_path(UTF8CPP_INCLUDE_DIR utf8cpp/utf8.h REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/verifier.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/core/compute/torch/")

add_library(tensorgraft-core STATIC ${sources})
include(ops/catalog.cmake)
target_include_directories(tensorgraft-core PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(tensorgraft-core SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR} ${FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(tensorgraft-core
    PUBLIC fmt::fmt Threads::Threads
    PRIVATE yaml-cpp nlohmann_json::nlohmann_json simdjson::simdjson ZLIB::ZLIB HDF5::HDF5
            PkgConfig::CoreLibraries ${CMAKE_DL_LIBS})
# Each shared library slows every start, and few files need these. Their archives may not suit a shared library.
foreach(name IN ITEMS bz2 lz4 lzf lzma snappy)
    find_library(${name}_FOR_PROGRAMS NAMES lib${name}.a ${name} HINTS ${Decompressors_LIBRARY_DIRS} REQUIRED)
    find_library(${name}_FOR_LIBRARIES NAMES ${name} HINTS ${Decompressors_LIBRARY_DIRS} REQUIRED)
    target_link_libraries(tensorgraft-core INTERFACE
        "$<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,${${name}_FOR_PROGRAMS},${${name}_FOR_LIBRARIES}>")
endforeach()
set_source_files_properties(formats/containers/compressed_file.cpp formats/hdf5/lzf_filter.cpp formats/tensorflow/table.cpp
                            PROPERTIES INCLUDE_DIRECTORIES "${Decompressors_INCLUDE_DIRS}")

# These hold the per-element loops, which GCC 12 vectorises only at -O3.
set_source_files_properties(tensor/cast.cpp tensor/halve_floats.cpp tensor/strided_copy.cpp
                            diff/change_sample.cpp ops/low_rank_kernel.cpp prove/trace/sketch.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
# Fused multiplications would make quantised bytes depend on the processor.
set_source_files_properties(quantize/k_blocks.cpp quantize/plain_blocks.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math")
# A fused multiply-add would give other bits, and keep two opposite changes from cancelling.
set_source_files_properties(ops/merging/kernels.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math")
set_source_files_properties(base/installation.cpp PROPERTIES COMPILE_DEFINITIONS TENSORGRAFT_VERSION="${PROJECT_VERSION}")

if(TENSORGRAFT_PRECOMPILE)
    target_precompile_headers(tensorgraft-core PRIVATE <algorithm> <array> <cmath> <filesystem> <map> <mutex> <numeric> <set>
                              <unordered_map> <unordered_set> <fmt/core.h> base/text.h checkpoint/root.h)
    # A header serves only files with its own options.
    foreach(source IN LISTS sources)
        get_source_file_property(options ${source} COMPILE_OPTIONS)
        if(options)
            set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
        endif()
    endforeach()
endif()

if(TENSORGRAFT_COMPUTE)
    add_subdirectory(compute/torch)
    get_directory_property(torch_root DIRECTORY compute/torch DEFINITION torch_root)
    file(GLOB version_headers ${torch_root}/include/torch/headeronly/version.h
         ${torch_root}/include/torch/csrc/api/include/torch/version.h)
    execute_process(COMMAND ${CMAKE_COMMAND} -E cat ${version_headers} OUTPUT_VARIABLE version_text)
    if(NOT version_text MATCHES "define TORCH_VERSION[ \\\n]+\"([0-9]+\\.[0-9]+\\.[0-9]+)")
        message(FATAL_ERROR "The headers in ${torch_root} state no version of LibTorch.")
    endif()
    set(torch_version ${CMAKE_MATCH_1})
endif()
set_source_files_properties(compute/gpu_wheel.cpp
    PROPERTIES COMPILE_DEFINITIONS TENSORGRAFT_TORCH_VERSION="${torch_version}")
