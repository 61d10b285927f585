#include "core/match/evidence/tensor_link.h"

namespace tensorgraft::matching {

void Taken::add(const TensorLinks &links)
{
    for (const TensorLink &link : links) {
        sources.insert(link.from.begin(), link.from.end());
        targets.insert(link.to.begin(), link.to.end());
    }
}

LinkMethod &ownMethod(TensorLink &link)
{
    auto copy = std::make_shared<LinkMethod>(*link.method);
    link.method = copy;
    return *copy;
}

} // namespace tensorgraft::matching
