// Optimisations, judged by the steps that they leave.

#include <gmock/gmock.h>

#include "ir/term.h"
#include "tests/compiler/run_compiled.h"

namespace softtpu::testing {
namespace {

using ::testing::HasSubstr;

Type Matrix() { return {ElementType::kF32, {256, 256}}; }

int64_t PositionsInLoops(const plan::Plan& plan) {
  int64_t count = 0;
  for (const plan::Step& step : plan.main.steps) {
    if (const auto* loop = std::get_if<plan::Loop>(&step.action)) count += loop->loop.count;
  }
  return count;
}

TEST(Plan, ElementwiseOpsAndTheirSumAreOneLoop) {
  const plan::Plan plan =
      CompileToPlan(BuildModule({Matrix()}, [](Builder& builder, const Values& arguments) {
        const Term x(builder, arguments[0]);
        return Values{builder.Reduce(OpKind::kAdd, (x * 2.0 + 1.0).Apply(OpKind::kTanh) * x, {1})};
      }));
  EXPECT_EQ(plan.main.steps.size(), 1) << ToString(plan);
}

TEST(Plan, AMatmulReadsATransposeWhereItLies) {
  const plan::Plan plan =
      CompileToPlan(BuildModule({Matrix()}, [](Builder& builder, const Values& x) {
        return builder.Create(OpKind::kDot, {builder.Transpose(x[0], {1, 0}), x[0]},
                              {{Attr::kLhsContractingDimensions, Dims{1}},
                               {Attr::kRhsContractingDimensions, Dims{0}}},
                              {Matrix()});
      }));
  EXPECT_EQ(plan.main.steps.size(), 1) << ToString(plan);
}

Value* Product(Builder& builder, Value* a, Value* b) {
  return builder.CreateOne(
      OpKind::kDot, {a, b},
      {{Attr::kLhsContractingDimensions, Dims{1}}, {Attr::kRhsContractingDimensions, Dims{0}}},
      {{ElementType::kF32, {}}});
}

TEST(Plan, AProductAndItsSoftmaxFillOneArray) {
  const std::vector<Type> types = {{ElementType::kF32, {2048, 64}}, {ElementType::kF32, {64, 256}}};
  const plan::Plan plan = CompileToPlan(BuildModule(types, [](Builder& builder, const Values& x) {
    const Term scores(builder, Product(builder, x[0], x[1]));
    const auto across = [&](OpKind kind, Value* rows) {
      return builder.Broadcast(builder.Reduce(kind, rows, {1}), rows->dims(), {0});
    };
    const Term weights = (scores - across(OpKind::kMaximum, scores)).Apply(OpKind::kExp);
    return Values{weights / across(OpKind::kAdd, weights)};
  }));
  ASSERT_EQ(plan.main.steps.size(), 1) << ToString(plan);
  EXPECT_EQ(plan.main.steps[0].results.size(), 1) << ToString(plan);
}

TEST(Plan, ALoopUpdatesItsCacheInPlace) {
  const std::vector<Type> state = {{ElementType::kS32, {}}, Matrix()};
  const plan::Plan plan =
      CompileToPlan(BuildModule(state, [&](Builder& builder, const Values& initial) {
        const Region condition = builder.BuildRegion(
            state, [&](const Values& x) { return Values{Term(builder, x[0]) < 255}; });
        const Region body = builder.BuildRegion(state, [&](const Values& x) {
          const Term i(builder, x[0]);
          Value* row =
              builder.Unary(OpKind::kExp, builder.DynamicSlice(x[1], {i, i.Like(0)}, {1, 256}));
          return Values{i + 1, builder.DynamicUpdateSlice(x[1], row, {i + 1, i.Like(0)})};
        });
        return builder.Create(OpKind::kWhile, initial, {}, {}, {condition, body});
      }));
  const auto& loop = std::get<plan::TightLoop>(plan.main.steps.back().action);
  const auto is_cache = [](const plan::TightLoop::Cell& cell) {
    return cell.bytes == Matrix().bytes();
  };
  EXPECT_EQ(std::ranges::count_if(loop.cells, is_cache), 1) << ToString(plan);
}

TEST(Plan, RollsAreReadWhereTheyLie) {
  const plan::Plan plan =
      CompileToPlan(BuildModule({Matrix()}, [](Builder& builder, const Values& x) {
        const auto roll = [&](int64_t dimension, int64_t cut) {
          return Term(builder,
                      builder.Concatenate({builder.SliceAlong(x[0], dimension, cut, 256 - cut),
                                           builder.SliceAlong(x[0], dimension, 0, cut)},
                                          dimension));
        };
        return Values{roll(0, 1) + roll(0, 255) + roll(1, 1) + roll(1, 255)};
      }));
  EXPECT_EQ(PositionsInLoops(plan), Matrix().count()) << ToString(plan);
}

TEST(Plan, InterleavedArraysAreNeverPadded) {
  const Type half = {ElementType::kF32, {4096}};
  const plan::Plan plan =
      CompileToPlan(BuildModule({half, half}, [](Builder& builder, const Values& x) {
        Value* zero = builder.Full({}, 0);
        return Values{Term(builder, builder.Pad(x[0], zero, {0}, {1}, {1})) +
                      builder.Pad(x[1], zero, {1}, {0}, {1})};
      }));
  EXPECT_EQ(PositionsInLoops(plan), 2 * half.count()) << ToString(plan);
}

TEST(Plan, EachShapeOfProductHasItsKernel) {
  const auto plan_of = [](int64_t rows, int64_t depth, int64_t columns) {
    const std::vector<Type> types = {{ElementType::kF32, {rows, depth}},
                                     {ElementType::kF32, {depth, columns}}};
    return ToString(CompileToPlan(BuildModule(types, [](Builder& builder, const Values& x) {
      return Values{Product(builder, x[0], x[1])};
    })));
  };
  EXPECT_THAT(plan_of(4, 4, 4), ::testing::Not(HasSubstr("matmul")));
  EXPECT_THAT(plan_of(512, 512, 1), HasSubstr(" matvec_rows "));
  EXPECT_THAT(plan_of(1, 512, 512), HasSubstr(" matvec_columns "));
  EXPECT_THAT(plan_of(5000, 8, 8), HasSubstr(" direct "));
  EXPECT_THAT(plan_of(8, 8, 5000), HasSubstr(" direct_wide "));
  EXPECT_THAT(plan_of(40, 5000, 40), HasSubstr(" pieces "));
  EXPECT_THAT(plan_of(512, 512, 512), HasSubstr(" tiled "));
  EXPECT_THAT(plan_of(16, 512, 512), HasSubstr(" kept_weights "));
}

TEST(Plan, APieceOfAConcatenationIsReadWhereItLies) {
  const plan::Plan plan =
      CompileToPlan(BuildModule({Matrix(), Matrix()}, [](Builder& builder, const Values& x) {
        return Values{Term(builder, builder.SliceAlong(builder.Concatenate(x, 1), 1, 300, 9)) + 1};
      }));
  EXPECT_EQ(plan.main.steps.size(), 1) << ToString(plan);
}

TEST(Plan, ACumulativeSumIsAScan) {
  const plan::Plan plan = CompileToPlan(
      BuildModule({{ElementType::kF32, {1000}}}, [](Builder& builder, const Values& x) {
        return builder.Create(
            OpKind::kReduceWindow, {x[0], builder.Full({}, 0)},
            {{Attr::kWindowDimensions, Dims{1000}}, {Attr::kPadding, Dims{999, 0}}}, {},
            {builder.Combiner(OpKind::kAdd, ElementType::kF32)});
      }));
  EXPECT_THAT(ToString(plan), HasSubstr("= scan("));
}

}  // namespace
}  // namespace softtpu::testing
