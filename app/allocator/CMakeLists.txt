# A plan of many tensors is millions of small objects. jemalloc, on huge pages, about halves its time.
# Only our own programs choose an allocator, and sanitizers bring theirs.
add_library(tensorgraft-allocator INTERFACE)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(Jemalloc REQUIRED IMPORTED_TARGET GLOBAL jemalloc)
    target_sources(tensorgraft-allocator INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/settings.cpp)
    target_link_libraries(tensorgraft-allocator INTERFACE PkgConfig::Jemalloc)
endif()
