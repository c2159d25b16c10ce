// Each test spoils a right plan as a faulty pass might.

#include "plan/verify_plan.h"

#include <gmock/gmock.h>

#include "ir/term.h"
#include "tests/compiler/run_compiled.h"

namespace softtpu::testing {
namespace {

// Two products, the second of which reads the first, and then a loop over its result.
plan::Plan ProductsAndALoop() {
  const Type matrix = {ElementType::kF32, {32, 32}};
  return CompileToPlan(BuildModule({matrix}, [&](Builder& builder, const Values& x) {
    const Attributes attrs = {{Attr::kLhsContractingDimensions, Dims{1}},
                              {Attr::kRhsContractingDimensions, Dims{0}}};
    Value* square = builder.CreateOne(OpKind::kDot, {x[0], x[0]}, attrs, {matrix});
    Value* cube = builder.CreateOne(OpKind::kDot, {square, x[0]}, attrs, {matrix});
    return Values{Term(builder, cube) + x[0]};
  }));
}

std::string FaultAfter(FunctionRef<void(std::vector<plan::Step>&)> spoil) {
  plan::Plan plan = ProductsAndALoop();
  spoil(plan.main.steps);
  try {
    plan::Verify(plan, plan::Releases::kPlaced);
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

using ::testing::HasSubstr;
using Steps = std::vector<plan::Step>;

TEST(VerifyPlan, PassesARightPlan) {
  EXPECT_EQ(FaultAfter([](Steps& steps) { ASSERT_EQ(steps.size(), 3); }), "none");
}

TEST(VerifyPlan, FindsAReadAfterARelease) {
  EXPECT_THAT(FaultAfter([](Steps& steps) { steps[0].released.push_back(0); }),
              HasSubstr("reads the empty slot 0"));
}

TEST(VerifyPlan, FindsStepsOutOfOrder) {
  EXPECT_THAT(FaultAfter([](Steps& steps) { std::swap(steps[0], steps[1]); }),
              HasSubstr("reads the empty slot"));
}

TEST(VerifyPlan, FindsALeak) {
  EXPECT_THAT(FaultAfter([](Steps& steps) { steps[1].released.clear(); }),
              HasSubstr("nothing releases"));
}

TEST(VerifyPlan, FindsAnUndeclaredRead) {
  EXPECT_THAT(FaultAfter([](Steps& steps) { std::erase(steps[1].reads, 0); }),
              HasSubstr("does not declare its use of slot 0"));
}

TEST(VerifyPlan, FindsAWalkPastTheEnd) {
  const auto shift = [](Steps& steps) { ++std::get<plan::Loop>(steps[2].action).inputs[0].offset; };
  EXPECT_THAT(FaultAfter(shift), HasSubstr("reaches outside"));
}

TEST(VerifyPlan, FindsAnOverwrittenOperandThatIsStillNeeded) {
  EXPECT_THAT(FaultAfter([](Steps& steps) { steps[0].results[0].reusable = {0}; }),
              HasSubstr("may overwrite the live slot 0"));
}

}  // namespace
}  // namespace softtpu::testing
