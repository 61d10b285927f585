find_package(Qt6 6.2 REQUIRED COMPONENTS Widgets PrintSupport)
find_package(QCustomPlotQt6 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)

add_library(tensorgraft-widgets STATIC ${sources})
# Given the compiler's macros, moc 6.4 reads libstdc++'s C++20 headers and fails on them.
set_target_properties(tensorgraft-widgets PROPERTIES AUTOMOC ON AUTOMOC_COMPILER_PREDEFINES OFF)
target_link_libraries(tensorgraft-widgets
    PUBLIC tensorgraft-core Qt6::Widgets
    PRIVATE QCustomPlotQt6::QCustomPlotQt6 Qt6::PrintSupport)
