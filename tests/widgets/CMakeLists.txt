find_package(Qt6 REQUIRED COMPONENTS Widgets)

add_library(tensorgraft-widgets-test-support STATIC toy_models.cpp workbench.cpp)
target_link_libraries(tensorgraft-widgets-test-support PUBLIC tensorgraft-widgets tensorgraft-test-support)
add_qt_tests(widgets tensorgraft-widgets-test-support)
target_link_libraries(front_ends_test PRIVATE tensorgraft-library)
add_dependencies(front_ends_test tensorgraft)
add_dependencies(merging_test tensorgraft)

foreach(name drop_benchmark proving_benchmark window_benchmark)
    add_executable(${name} ${name}.cpp)
    target_link_libraries(${name} PRIVATE tensorgraft-widgets-test-support tensorgraft-allocator)
endforeach()

add_library(window_probe MODULE probe.cpp)
set_target_properties(window_probe PROPERTIES AUTOMOC ON AUTOMOC_COMPILER_PREDEFINES OFF
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins/generic)
target_link_libraries(window_probe PRIVATE Qt6::Widgets)

add_executable(drag_source drag_source.cpp)
target_link_libraries(drag_source PRIVATE Qt6::Widgets)
