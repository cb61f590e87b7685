#include "fixture.hpp"

#include "support/dice.hpp"
#include "support/parallel.hpp"

namespace kukri::test {
namespace {

/// Adds a changed copy of each case that `has` what is changed.
template <class Has, class Change>
void add_variants(RoutineCases& cases, Has has, Change change) {
  for (const RoutineCase& given : RoutineCases(cases)) {
    if (std::invoke(has, given)) change(cases.emplace_back(given));
  }
}

}  // namespace

RoutineCases RoutineCases::in_every_form() const {
  RoutineCases all = *this;
  add_variants(all, &RoutineCase::has_side, [](RoutineCase& given) { given.side = Side::right; });
  add_variants(all, &RoutineCase::has_triangle, [](RoutineCase& given) { given.triangle = Triangle::upper; });
  add_variants(all, &RoutineCase::has_diagonal, [](RoutineCase& given) { given.diagonal = Diagonal::unit; });
  return all;
}

RoutineCases RoutineCases::in_every_order() const {
  RoutineCases all = *this;
  add_variants(all, std::not_fn(&RoutineCase::factors), [](RoutineCase& given) { given.a.order = Order::row_major; });
  add_variants(all, &RoutineCase::has_b, [](RoutineCase& given) { given.b.order = Order::row_major; });
  add_variants(
      all, [](const RoutineCase&) { return true; }, [](RoutineCase& given) { given.d.order = Order::row_major; });
  return all;
}

RoutineCases RoutineCases::spaced(const std::vector<Spacing>& spacings) const {
  RoutineCases all;
  for (RoutineCase given : *this) {
    for (const Spacing spacing : spacings) {
      given.a.spacing = given.b.spacing = given.d.spacing = spacing;
      all.push_back(given);
    }
  }
  return all;
}

RoutineCases RoutineCases::ordered(Order order) const {
  RoutineCases all = *this;
  for (RoutineCase& given : all) given.a.order = given.b.order = given.d.order = order;
  return all;
}

RoutineCases RoutineCases::operator+(const RoutineCases& more) const {
  RoutineCases all = *this;
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

RoutineCases LinalgTest::thinned(Cases cases, int share) const {
  Dice dice(0);
  std::erase_if(cases, [&](const Case&) { return dice.below(share) >= (thorough() ? 5 : 1); });
  return cases;
}

void LinalgTest::for_each_trial(Cases cases, const std::function<void(RoutineTrial&)>& test) const {
  std::erase_if(cases, [&](const Case& given) {
    const bool turned = given.side == Side::right || given.triangle == Triangle::upper;
    return !thorough() && turned && (given.type == f32 || given.type == c64);
  });
  for_each_in_parallel(cases, [&](const Case& given) {
    SCOPED_TRACE(given);
    try {
      RoutineTrial trial(device(), given);
      test(trial);
    } catch (const std::runtime_error& error) {
      ADD_FAILURE() << "could not be set up: " << error.what();
    }
  });
}

void LinalgTest::verify(const Cases& cases) const {
  for_each_trial(cases, [](RoutineTrial& trial) { EXPECT_OK(trial.verify()); });
}

}  // namespace kukri::test
