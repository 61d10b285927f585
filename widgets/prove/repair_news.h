#pragma once

namespace tensorgraft {

class Notices;
class Prover;

/// Says what each repair has changed besides the links that it was for.
void reportRepairs(Prover &prover, Notices &notices);

} // namespace tensorgraft
