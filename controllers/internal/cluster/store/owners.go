package store

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// owner is one entry of a source's managedFields, with its fields decoded.
type owner struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

// owners are all the entries of a source.
type owners []owner

func ownersOf(source metav1.Object) (all owners) {
	for _, entry := range source.GetManagedFields() {
		fields := fieldpath.NewSet()
		if entry.FieldsV1 != nil {
			_ = fields.FromJSON(entry.FieldsV1.GetRawReader()) // The API server stores only what it has encoded itself.
		}
		all = append(all, owner{entry, fields})
	}
	return all
}

// appliesServerSide reports whether the entry is that of a server-side apply.
func (o owner) appliesServerSide() bool { return o.Operation == metav1.ManagedFieldsOperationApply }

// ownsKeys reports whether the entry has any key of the source's data.
func (o owner) ownsKeys() bool {
	return slices.ContainsFunc([]string{dataField, binaryDataField}, func(field string) bool {
		return !o.fields.WithPrefix(fieldpath.PathElement{FieldName: &field}).Empty()
	})
}

// give makes the fields of an entry belong to its manager as well, from its time on.
func (all owners) give(gift owner) owners {
	at := slices.IndexFunc(all, func(o owner) bool { return o.Manager == gift.Manager && o.Operation == gift.Operation })
	if at < 0 {
		return append(all, gift)
	}
	all[at].fields = all[at].fields.Union(gift.fields)
	if all[at].Time.Before(gift.Time) {
		all[at].Time = gift.Time
	}
	return all
}

// withSoleApplier makes it so that a manager has applied the given fields and no others, and that nobody else owns them.
func (all owners) withSoleApplier(manager string, fields *fieldpath.Set) owners {
	all = slices.DeleteFunc(all, func(o owner) bool { return o.Manager == manager && o.appliesServerSide() })
	for i := range all {
		all[i].fields = all[i].fields.Difference(fields)
	}
	return all.give(owner{fields: fields, ManagedFieldsEntry: metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: "v1", FieldsType: "FieldsV1",
	}})
}

// setOwners replaces the source's managedFields, on the resource version that live has. It returns the result.
func (h History) setOwners(ctx context.Context, live metav1.Object, all owners) (metav1.Object, error) {
	changed := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: live.GetResourceVersion()}}
	for _, o := range all {
		fields, err := o.fields.ToJSON()
		if err != nil {
			return nil, err
		}
		o.FieldsV1 = metav1.NewFieldsV1(string(fields))
		changed.ManagedFields = append(changed.ManagedFields, o.ManagedFieldsEntry) // The API server drops one that is empty.
	}
	patch, err := json.Marshal(changed)
	if err != nil {
		return nil, err
	}
	return h.patch(ctx, types.MergePatchType, patch)
}
