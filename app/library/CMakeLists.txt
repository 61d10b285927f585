add_library(tensorgraft-library SHARED tensorgraft.cpp)
add_library(Tensorgraft::Tensorgraft ALIAS tensorgraft-library)
set_target_properties(tensorgraft-library PROPERTIES OUTPUT_NAME tensorgraft EXPORT_NAME Tensorgraft SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      VISIBILITY_INLINES_HIDDEN ON
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(tensorgraft-library INTERFACE cxx_std_17)
target_include_directories(tensorgraft-library
    INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)
target_link_libraries(tensorgraft-library PRIVATE tensorgraft-core)
add_dependencies(tensorgraft-library tensorgraft) # its helper process
target_link_options(tensorgraft-library
    PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Built here only so that the linter knows its flags; a test builds it against an installation.
add_executable(library-example EXCLUDE_FROM_ALL example/main.cpp)
target_link_libraries(library-example PRIVATE Tensorgraft::Tensorgraft)
