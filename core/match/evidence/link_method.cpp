#include "core/match/evidence/link_method.h"

#include "core/base/text.h"

namespace tensorgraft {

std::string describe(const Evidence &evidence)
{
    const std::string order = evidence.orderAgrees ? ", and so does the order of the layers" : "";
    switch (evidence.kind) {
    case Evidence::Kind::Place: return "the shape and the place fit" + order;
    case Evidence::Kind::Words: return "the names agree (" + joinText(evidence.words, ", ") + ")" + order;
    case Evidence::Kind::SameName: return "the same name";
    case Evidence::Kind::Tie: return "the target ties it to " + evidence.tiedTo;
    case Evidence::Kind::Values: return "the values are the same";
    case Evidence::Kind::RoundedValues: return "the values are the same, to rounding";
    case Evidence::Kind::Run: return "both models were run, and agree";
    }
    return {};
}

std::string LinkMethod::reason() const
{
    const std::string why = isSure() ? describe(evidence) : describe(doubts);
    return what.empty() ? why : why + "; " + what;
}

} // namespace tensorgraft
