"""The tables of schema.sql."""

from django.db import models


class Product(models.Model):
    name = models.TextField()
    reserved = models.IntegerField()

    class Meta:
        db_table = "product"


class Purchase(models.Model):
    product = models.ForeignKey(Product, models.PROTECT)

    class Meta:
        db_table = "purchase"
