// save_in_place_tool CHECKPOINT RECIPE: the window's Save without the window, so that tests can kill it at
// each step. It prints the diagnostics, and exits with 0 where the window would say "Saved".

#include "core/jobs/save_in_place.h"

#include <cstdio>

int main(int argc, char **argv)
{
    using namespace tensorgraft;
    if (argc != 3)
        return 2;
    try {
        const jobs::SaveInPlaceResult result =
            jobs::run(jobs::SaveInPlaceRequest{{loadRecipe(argv[2]), {jobs::open(argv[1])}}});
        for (const Diagnostic &diagnostic : result.diagnostics)
            std::puts(diagnostic.message.c_str());
        return result.ok() ? 0 : 1;
    } catch (const std::exception &error) {
        std::puts(error.what());
        return 2;
    }
}
